package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/sender"
)

// fieldApp is one run of the sender command.
type fieldApp struct {
	*sender.Sender
	request
	stdout io.Writer
}

func runSender(ctx context.Context, args []string, stdout io.Writer) error {
	request, err := parseRequest(args)
	if err != nil {
		return err
	}
	s, err := sender.Open(ctx, sender.Config{Name: fieldAppName, To: stockroomName, Path: request.outbox})
	if err != nil {
		return err
	}
	app := fieldApp{s, request, stdout}
	switch request.verb {
	case "flush":
		err = app.flush(ctx)
	case "count":
		err = send(ctx, app, countStock, query{request.Part})
	default:
		err = send(ctx, app, changeKinds[request.verb], request.change)
	}
	// Close is what leaves pending work for a stockroom that is closed.
	if closeErr := s.Close(); closeErr != nil {
		return closeErr
	}
	return err
}

func send[P any](ctx context.Context, app fieldApp, kind handoff.Kind[P, level], payload P) error {
	ops, err := sender.EnqueueAll(ctx, app.Sender, kind, slices.Repeat([]P{payload}, app.times), sender.WithIDs(app.ids()))
	if errors.Is(err, handoff.ErrMismatch) {
		app.say("%s", refusal(err))
		return exitStatus(exitFailed)
	} else if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, app.wait)
	defer cancel()

	var accepted, refused int
	var last string
	for _, op := range ops {
		stock, err := op.Wait(ctx)
		if errors.Is(err, handoff.ErrPending) {
			break
		}
		if err == nil {
			accepted, last = accepted+1, fmt.Sprintf("%s: %d", app.Part, stock.Count)
		} else {
			refused, last = refused+1, refusal(err)
		}
	}
	answered := accepted + refused
	if len(ops) > 1 {
		app.say("%d accepted, %d refused", accepted, refused)
	}
	if answered > 0 {
		if entry, err := app.Get(ops[answered-1].ID()); err == nil && entry.Replayed {
			last += " (replayed)"
		}
		app.say("%s", last)
	}
	return app.conclude(refused, answered < len(ops))
}

// flush also reports the refusals that earlier runs did not stay to hear.
func (app fieldApp) flush(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, app.wait)
	defer cancel()
	err := app.Flush(waiting)
	pending := errors.Is(err, handoff.ErrPending)
	if err != nil && !pending {
		return err
	}
	refused := 0
	for entry, err := range app.Refused() {
		if err != nil {
			return err
		}
		refused++
		app.say("%s %s: %s", entry.Kind, entry.ID, refusal(entry.Err))
		if err := app.Dismiss(ctx, entry.ID); err != nil {
			return err
		}
	}
	if !pending {
		app.say("nothing is pending")
	}
	return app.conclude(refused, pending)
}

// conclude gives the exit status. A refusal outranks pending work, since trying later will not mend it.
func (app fieldApp) conclude(refused int, pending bool) error {
	if pending {
		status := app.Status()
		app.say("%d pending, safe in the outbox (%s)", status.Pending, holdUp(status, app.wait))
	}
	switch {
	case refused > 0:
		return exitStatus(exitFailed)
	case pending:
		return exitStatus(exitPending)
	}
	return nil
}

func holdUp(status sender.Status, waited time.Duration) string {
	switch {
	case errors.Is(status.Err, handoff.ErrNotRunning):
		return stockroomName + " is not running"
	case status.Err != nil:
		return status.Err.Error()
	case status.HeadErr != nil:
		return status.HeadErr.Error()
	}
	return fmt.Sprintf("no answer within %v", waited)
}

func refusal(err error) string {
	if rejection, ok := errors.AsType[*handoff.Rejection](err); ok {
		return fmt.Sprintf("refused, %s: %s", rejection.Code, rejection.Message)
	}
	if errors.Is(err, handoff.ErrMismatch) {
		return "mismatch: " + handoff.ErrMismatch.Error()
	}
	return err.Error()
}

func (app fieldApp) say(format string, args ...any) {
	fmt.Fprintln(app.stdout, printable(fmt.Sprintf(format, args...)))
}
