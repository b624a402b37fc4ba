package callback

import (
	"context"
	"log/slog"
)

// Logger returns a logger that writes to the app's, whose handler may panic,
// as a test's does once the test has ended. A nil logger writes nothing.
func Logger(app *slog.Logger) *slog.Logger {
	if app == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(guardedHandler{app.Handler()})
}

type guardedHandler struct{ slog.Handler }

func (h guardedHandler) Handle(ctx context.Context, record slog.Record) (err error) {
	if panicked := Run(func() { err = h.Handler.Handle(ctx, record) }); panicked != nil {
		return panicked
	}
	return err
}

func (h guardedHandler) Enabled(ctx context.Context, level slog.Level) (enabled bool) {
	_ = Run(func() { enabled = h.Handler.Enabled(ctx, level) }) // there is nowhere to report its failure
	return enabled
}

func (h guardedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	_ = Run(func() { h.Handler = h.Handler.WithAttrs(attrs) }) // failing that, lines lack the attributes
	return h
}
