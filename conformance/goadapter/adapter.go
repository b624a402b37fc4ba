// Package goadapter puts the Go library behind the adapter contract of the
// conformance suite. It is also a model for an adapter in another language.
package goadapter

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
)

type adapter struct {
	server *control.Server
	logger *slog.Logger
	offset atomic.Int64 // of the clock, in milliseconds

	// These are set by "start".
	app   io.Closer
	other func(control.Request) (control.Reply, error)
}

// Serve answers the suite's requests until in ends or it is told to close.
// The process should then exit.
func Serve(in io.Reader, out io.Writer) error {
	a := &adapter{server: control.NewServer(in, out), logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	return a.server.Serve(a.handle)
}

func (a *adapter) now() time.Time {
	return time.Now().Add(time.Duration(a.offset.Load()) * time.Millisecond)
}

func (a *adapter) handle(r control.Request) (reply control.Reply, err error) {
	if r.Do == "start" || r.Do == "clock" {
		a.offset.Store(r.OffsetMS)
	}
	switch {
	case r.Do == "start" && r.Role == "receiver":
		return a.startReceiver(r)
	case r.Do == "start" && r.Role == "sender":
		return a.startSender(r)
	case r.Do == "clock":
		return reply, nil
	case r.Do == "close" && a.app != nil:
		return reply, a.app.Close()
	case a.other != nil:
		return a.other(r)
	}
	return reply, unexpected(r)
}

func unexpected(r control.Request) error { return fmt.Errorf("unexpected request %q", r.Do) }
