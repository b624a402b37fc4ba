package rig

import (
	"sync"

	"go.etcd.io/bbolt"
)

// A Gate holds a handler or a callback until the test lets it go, or ends.
type Gate struct {
	w               *World
	reached, opened chan struct{}
	reach           func()
}

// Gate returns a closed gate.
func (w *World) Gate() *Gate {
	g := &Gate{w: w, reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach = sync.OnceFunc(func() { close(g.reached) })
	return g
}

// Pass waits until the gate is open.
func (g *Gate) Pass() {
	g.reach()
	select {
	case <-g.opened:
	case <-g.w.Ctx.Done():
	}
}

// Reached waits until someone has called Pass.
func (g *Gate) Reached() {
	g.w.T.Helper()
	Receive(g.w, g.reached)
}

// Open lets everyone pass.
func (g *Gate) Open() { close(g.opened) }

// Receive returns the next value from c, and ends the test if none comes.
func Receive[T any](w *World, c <-chan T) (value T) {
	w.T.Helper()
	select {
	case value = <-c:
	case <-w.Ctx.Done():
		w.T.Fatal("gave up waiting")
	}
	return value
}

// Go runs fn on a goroutine, and gives its error to [Receive].
func Go(fn func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	return done
}

// Commits returns a number that rises by one with each commit to db.
func (w *World) Commits(db *bbolt.DB) (n int) {
	w.T.Helper()
	w.Must(db.View(func(tx *bbolt.Tx) error {
		n = tx.ID()
		return nil
	}))
	return n
}
