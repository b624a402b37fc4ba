//go:build linux

// Command load is the crowd of busy senders, and runs the jobs on the drop folder.
package main

import (
	"context"
	"fmt"

	"github.com/localhandoff/handoff/bench/internal/worker"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

var ctx = context.Background()

func main() {
	var c crowd
	worker.Serve(worker.Commands{worker.StartCrowd: c.start, worker.CountCrowd: c.count, worker.DropJob: dropJob})
}

func endpointIn(root string) *endpoint.Endpoint {
	return worker.Must(endpoint.New(root, worker.ReceiverName))
}

// helloOf opens a connection or drop file of the outbox with that number.
func helloOf(outbox int) *wire.Hello {
	identity := append(worker.Key(1), worker.Key(uint64(outbox))...)
	return &wire.Hello{Versions: []uint64{wire.Version}, From: fmt.Sprint("other", outbox), To: worker.ReceiverName, Outbox: identity}
}

// opAt returns an outbox's operation with that stamp, which follows the stamp before it.
func opAt(stamp uint64, kind string, payload []byte) *wire.Op {
	return &wire.Op{ID: fmt.Sprintf("%016d", stamp), Kind: kind, Payload: payload, Stamp: stamp, After: stamp - 1}
}
