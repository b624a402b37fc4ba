//go:build linux

package main

import (
	"bufio"
	"math"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/bench/internal/worker"
	"github.com/localhandoff/handoff/wire"
)

// A crowd is senders whose backlogs never end. They speak the protocol with no store
// of their own, so that it is the receiver that limits them.
type crowd struct {
	answered []atomic.Int64
	began    time.Time
}

// start connects Callers senders, whose handler takes Length. It returns once each has been served.
func (c *crowd) start(r worker.Request) worker.Reply {
	payload := worker.Must(wire.Marshal(worker.Chore{Sleep: r.Length, Pad: make([]byte, worker.UsualSize)}, wire.MaxPayload))
	c.answered = make([]atomic.Int64, r.Callers)
	for i := range c.answered {
		conn := worker.Must(endpointIn(r.Dir).Dial(ctx))
		worker.Check(wire.Write(conn, helloOf(i)))
		go func() {
			out := bufio.NewWriterSize(conn, 64<<10)
			for stamp := uint64(1); ; stamp++ {
				worker.Check(wire.Write(out, opAt(stamp, worker.ChoreKind, payload)))
			}
		}()
		go func() {
			for in := wire.NewReader(conn); ; {
				switch message := worker.Must(in.Read(wire.MaxFrame)).(type) {
				case *wire.Error:
					worker.Check(message)
				case *wire.Result:
					worker.Require(message.Status == wire.Accepted, "a busy sender was answered %s", message.Status)
					c.answered[i].Add(1)
				}
			}
		}()
	}
	for i := range c.answered {
		worker.Until(func() bool { return c.answered[i].Load() > 0 })
	}
	for i := range c.answered {
		c.answered[i].Store(0)
	}
	c.began = time.Now()
	return worker.Reply{}
}

func (c *crowd) count(worker.Request) worker.Reply {
	reply := worker.Reply{Took: time.Since(c.began), Least: math.MaxInt}
	for i := range c.answered {
		answered := int(c.answered[i].Load())
		reply.Ops += answered
		reply.Least = min(reply.Least, answered)
	}
	return reply
}
