package main

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

// A relay poses as the stockroom under one root, and passes messages to and from
// the real one under another. It lets the tour lose a message at a chosen moment
// with no help from the library.
type relay struct {
	listener *endpoint.Listener
	lock     io.Closer
	tasks    sync.WaitGroup

	mu     sync.Mutex
	passes func(wire.Message) bool
}

func passAll(wire.Message) bool { return true }

// startRelay runs until ctx ends and close is called.
func startRelay(ctx context.Context, front, back string) (*relay, error) {
	posed, err := endpoint.New(front, stockroomName)
	if err != nil {
		return nil, err
	}
	stockroom, err := endpoint.New(back, stockroomName)
	if err != nil {
		return nil, err
	}
	r := &relay{passes: passAll}
	if r.lock, err = posed.Lock(); err != nil {
		return nil, err
	}
	if r.listener, err = posed.Listen(); err != nil {
		return nil, errors.Join(err, r.lock.Close())
	}
	r.tasks.Go(func() {
		for {
			conn, err := r.listener.Accept()
			if err != nil {
				return
			}
			r.tasks.Go(func() { r.join(ctx, conn, stockroom) })
		}
	})
	return r, nil
}

// filter applies to connections made from now on: each message, of either
// direction, is lost unless passes returns true. Calls of passes never overlap.
func (r *relay) filter(passes func(wire.Message) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passes = passes
}

func (r *relay) join(ctx context.Context, fieldApp net.Conn, stockroom *endpoint.Endpoint) {
	defer fieldApp.Close()
	conn, err := stockroom.Dial(ctx)
	if err != nil {
		return
	}
	defer conn.Close()
	r.mu.Lock()
	passes := r.passes
	r.mu.Unlock()
	ctx, hangUp := context.WithCancel(ctx)
	r.tasks.Go(func() { r.copy(conn, fieldApp, passes); hangUp() })
	r.tasks.Go(func() { r.copy(fieldApp, conn, passes); hangUp() })
	<-ctx.Done()
}

func (r *relay) copy(to io.Writer, from io.Reader, passes func(wire.Message) bool) {
	for in := wire.NewReader(from); ; {
		m, err := in.Read(wire.MaxFrame)
		if err != nil {
			return
		}
		r.mu.Lock()
		pass := passes(m)
		r.mu.Unlock()
		if pass && wire.Write(to, m) != nil {
			return
		}
	}
}

func (r *relay) close() {
	_ = r.listener.Close()
	r.tasks.Wait()
	_ = r.lock.Close()
}
