// Command handoff does the job with Handoff's public API and default settings.
package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/bench/internal/worker"
	"github.com/localhandoff/handoff/handoff"
)

const day = 24 * time.Hour

var (
	ctx  = context.Background()
	kind = handoff.NewKind[[]byte, uint64]("put")

	daysAhead atomic.Int64
)

func main() {
	var s sending
	var r receiving
	commands := worker.Sending(s.open)
	commands[worker.Fill], commands[worker.Flush], commands[worker.Verify] = s.fill, s.flush, s.verify
	commands[worker.Receive], commands[worker.Await], commands[worker.Count] = r.open, r.await, count
	commands[worker.NextDay] = func(worker.Request) worker.Reply {
		daysAhead.Add(1)
		return worker.Reply{}
	}
	commands[worker.Close] = func(worker.Request) worker.Reply {
		if s.Sender != nil {
			worker.Check(s.Close())
		} else {
			worker.Check(r.Close())
		}
		return worker.Reply{}
	}
	worker.Serve(commands)
}

// clock returns Config.Now and Config.Retention.
func clock(setup worker.Setup) (func() time.Time, time.Duration) {
	if !setup.MoveClock {
		return nil, 0
	}
	return func() time.Time { return time.Now().Add(time.Duration(daysAhead.Load()) * day) }, day
}
