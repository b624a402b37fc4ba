// Package rig is what the library's tests share: a private root with a clock
// that they control, a small receiving app, peers that speak the raw protocol,
// and a relay that loses frames.
package rig

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

// The names of a [World]'s two apps.
const (
	From = "test.from"
	To   = "test.to"
)

// Spans of the clock. Both apps of a [World] have a retention of one Day.
const (
	Day  = 24 * time.Hour
	Year = 365 * Day
)

// A Clock stands still until it is moved.
type Clock struct{ micros atomic.Int64 }

// Now is for Config.Now.
func (c *Clock) Now() time.Time { return time.UnixMicro(c.micros.Load()) }

// Set moves the clock to a date.
func (c *Clock) Set(t time.Time) { c.micros.Store(t.UnixMicro()) }

// Advance moves the clock by d, which may be negative.
func (c *Clock) Advance(d time.Duration) { c.micros.Add(d.Microseconds()) }

// A World is a temporary root in which [From] sends to [To]. Whatever is opened
// through it is closed when the test ends.
type World struct {
	T     testing.TB
	Dir   string
	Clock *Clock
	// Ctx ends with the test, or after longer than any wait should take.
	Ctx context.Context
}

// New returns an empty world.
func New(t testing.TB) *World {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	w := &World{T: t, Dir: t.TempDir(), Clock: new(Clock), Ctx: ctx}
	w.Clock.Set(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC))
	return w
}

// Must ends the test if err is not nil.
func (w *World) Must(err error) {
	w.T.Helper()
	testenv.Must(w.T, err)
}

// ReceiverConfig is what [World.Receiver] starts from. A handler gets three tries.
func (w *World) ReceiverConfig() receiver.Config {
	waits := []time.Duration{100 * time.Millisecond, time.Second}
	return receiver.Config{Name: To, Dir: w.Dir, Retention: Day, FailureWaits: waits, Now: w.Clock.Now}
}

// SenderConfig is what [World.Sender] starts from.
func (w *World) SenderConfig() sender.Config {
	return sender.Config{Name: From, To: To, Dir: w.Dir, Retention: Day, Now: w.Clock.Now}
}

// Receiver opens the receiving app with the handler for [Write], and does not serve yet.
func (w *World) Receiver(edits ...func(*receiver.Config)) *receiver.Receiver {
	w.T.Helper()
	config := w.ReceiverConfig()
	for _, edit := range edits {
		edit(&config)
	}
	r, err := receiver.Open(w.Ctx, config)
	w.Must(err)
	w.T.Cleanup(func() { _ = r.Close() })
	receiver.Handle(r, Write, WriteLine)
	return r
}

// Serve has r serve until it is closed, and returns it.
func (w *World) Serve(r *receiver.Receiver) *receiver.Receiver {
	served := make(chan error, 1)
	go func() { served <- r.Serve(context.Background()) }()
	w.T.Cleanup(func() {
		if closeErr, serveErr := r.Close(), <-served; closeErr != nil || serveErr != nil {
			w.T.Errorf("the receiver's Close gave %v, and its Serve gave %v", closeErr, serveErr)
		}
	})
	return r
}

// Start is [World.Receiver] and [World.Serve].
func (w *World) Start(edits ...func(*receiver.Config)) *receiver.Receiver {
	w.T.Helper()
	return w.Serve(w.Receiver(edits...))
}

// Sender opens the sending app.
func (w *World) Sender(edits ...func(*sender.Config)) *sender.Sender {
	w.T.Helper()
	config := w.SenderConfig()
	for _, edit := range edits {
		edit(&config)
	}
	s, err := sender.Open(w.Ctx, config)
	w.Must(err)
	w.T.Cleanup(func() { _ = s.Close() })
	return s
}

// AgeReceiver opens and closes the receiver once a day for some days. Each time
// it does a step of pruning, which covers all of a small store.
func (w *World) AgeReceiver(days int) {
	w.T.Helper()
	for range days {
		w.Clock.Advance(Day)
		w.Must(w.Receiver().Close())
	}
}

// AgeSender is like [World.AgeReceiver].
func (w *World) AgeSender(days int, edits ...func(*sender.Config)) {
	w.T.Helper()
	for range days {
		w.Clock.Advance(Day)
		w.Must(w.Sender(edits...).Close())
	}
}

// InboxPath is the receiver's default file.
func (w *World) InboxPath() string { return filepath.Join(w.Dir, "data", To, "inbox.db") }

// OutboxPath is the sender's default file.
func (w *World) OutboxPath() string { return endpoint.OutboxPath(w.Dir, From, To) }

// Backup copies a file that is not open, and returns the function that puts the copy back.
func (w *World) Backup(path string) (restore func()) {
	w.T.Helper()
	data, err := os.ReadFile(path)
	w.Must(err)
	return func() { w.Must(os.WriteFile(path, data, 0o600)) }
}

// Size returns the size of a file.
func (w *World) Size(path string) int64 {
	w.T.Helper()
	info, err := os.Stat(path)
	w.Must(err)
	return info.Size()
}

// DB opens a new database, to be an app's own.
func (w *World) DB() *bbolt.DB { return w.LimitedDB(0) }

// LimitedDB is like [World.DB], on a disk that is full at size bytes.
func (w *World) LimitedDB(size int) *bbolt.DB {
	w.T.Helper()
	db, err := bbolt.Open(filepath.Join(w.T.TempDir(), "app.db"), 0o600, &bbolt.Options{Timeout: time.Second, MaxSize: size})
	w.Must(err)
	w.T.Cleanup(func() { _ = db.Close() })
	return db
}

// Endpoint returns the receiver's place in the root.
func (w *World) Endpoint() *endpoint.Endpoint {
	w.T.Helper()
	e, err := endpoint.New(w.Dir, To)
	w.Must(err)
	return e
}

// Eventually polls until done returns true.
func (w *World) Eventually(what string, done func() bool) {
	w.T.Helper()
	testenv.Eventually(w.T, what, done)
}

// Soon returns a context for a call that is expected to run out of time.
func (w *World) Soon() context.Context {
	ctx, cancel := context.WithTimeout(w.Ctx, 30*time.Millisecond)
	w.T.Cleanup(cancel)
	return ctx
}
