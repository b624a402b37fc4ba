// Package outbox lets many short-lived commands share one outbox. Only one
// process can hold it, so each holds it briefly, and never while it reads its
// input, writes its output or waits for a receiver that is closed or slow.
package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/spread"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/sender"
)

// Brief is the patience for an outbox, or a receiver, when nothing is lost by giving up.
const Brief = 3 * time.Second

// A Box names an outbox in its default place.
type Box struct {
	Root, From, To string
	Patience       time.Duration // for another process to let go of it
	Retention      time.Duration // 0 for the default
	// DismissLoss clears [sender.Status.Lost]. The outbox's app then never hears of that loss.
	DismissLoss bool
}

// Use holds the outbox while fn runs, and creates it if need be. Afterwards
// whatever is pending waits in the receiver's drop folder.
func (b Box) Use(ctx context.Context, fn func(*sender.Sender) error) error {
	// The limit covers the opening too, so even no patience needs some time.
	opening, cancel := context.WithTimeout(ctx, max(b.Patience, time.Second))
	defer cancel()
	config := sender.Config{Name: b.From, To: b.To, Dir: b.Root, Retention: b.Retention}
	if b.DismissLoss {
		config.OnLost = func(*sender.Tx) error { return nil }
	}
	s, err := sender.Open(opening, config)
	if err != nil {
		return advise(err)
	}
	return errors.Join(fn(s), s.Close())
}

func advise(err error) error {
	if errors.Is(err, handoff.ErrInUse) {
		return fmt.Errorf("%w; close that app, or give a longer --lock-wait", err)
	}
	return err
}

// Dismiss takes finished operations off the list of refusals.
func Dismiss(ctx context.Context, s *sender.Sender, ids []handoff.ID) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// Calls that wait together share a commit.
	spread.Over(len(ids), 1024, func(from, to int) {
		for _, id := range ids[from:to] {
			if err := s.Dismiss(ctx, id); err != nil {
				fail(err)
				return
			}
		}
	})
	return context.Cause(ctx)
}
