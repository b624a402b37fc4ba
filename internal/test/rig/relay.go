package rig

import (
	"errors"
	"net"
	"sync"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

// A Filter returns what to pass on in place of a message, which may be going
// either way. Calling cut ends the connection. The filter of one connection is
// called from two goroutines.
type Filter func(m wire.Message, cut func()) []wire.Message

// Relay listens in a root of its own, and passes frames to and from w's
// receiver through a new filter for each connection. It returns a world with that
// root and w's clock. A sender there leaves drop files where no receiver looks.
func (w *World) Relay(newFilter func() Filter) *World {
	w.T.Helper()
	front := &World{T: w.T, Dir: w.T.TempDir(), Clock: w.Clock, Ctx: w.Ctx}
	fake, back := front.Fake(), w.Endpoint()
	var tasks sync.WaitGroup
	tasks.Go(func() {
		for {
			near, err := fake.listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err == nil {
				tasks.Go(func() { w.relay(near, back, newFilter()) })
			}
		}
	})
	w.T.Cleanup(func() {
		fake.Close()
		tasks.Wait()
	})
	return front
}

func (w *World) relay(near net.Conn, back *endpoint.Endpoint, filter Filter) {
	far, err := back.Dial(w.Ctx)
	if err != nil {
		_ = near.Close()
		return
	}
	cut := func() {
		_ = near.Close()
		_ = far.Close()
	}
	pump := func(from, to net.Conn) {
		defer cut()
		for in := wire.NewReader(from); ; {
			m, err := in.Read(wire.MaxFrame)
			if err != nil {
				return
			}
			if passed := filter(m, cut); len(passed) > 0 && wire.Write(to, passed...) != nil {
				return
			}
		}
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { pump(near, far) })
	pumps.Go(func() { pump(far, near) })
	pumps.Wait()
}

// LoseResults is a filter that ends the connection in place of any result.
func LoseResults() Filter {
	return func(m wire.Message, cut func()) []wire.Message {
		if _, ok := m.(*wire.Result); ok {
			cut()
			return nil
		}
		return []wire.Message{m}
	}
}
