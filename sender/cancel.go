package sender

import (
	"context"
	"errors"
	"fmt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
)

// Cancel records a request that an operation should not run, and returns. The
// operation's answer says whether that came in time: it is a rejection with
// [handoff.CodeCancelled] if so. For a finished operation Cancel does nothing.
//
// It is too late once an external handler may have had its effect. After an error
// the request may or may not be recorded, and repeating it is safe.
func (s *Sender) Cancel(ctx context.Context, id handoff.ID) error {
	o := s.outbox
	err := s.cancel(ctx, id)
	if errors.Is(err, store.ErrUncertain) && o.store.Err() == nil {
		// If the commit does land, the request must reach the drop files too.
		go func() {
			ctx := context.Background()
			err := s.cancel(ctx, id)
			o.warn(ctx, "cannot finish cancelling an operation", err)
		}()
		return fmt.Errorf("cancelling operation %q: %w", id, &handoff.UncertainError{Err: err})
	}
	return err
}

func (s *Sender) cancel(ctx context.Context, id handoff.ID) error {
	var entry rules.Entry
	err := s.outbox.store.Write(ctx, func(b *batch) (err error) {
		entry, err = find(b.Tx, id)
		if err == nil && entry.Result == nil {
			b.cancel(entry.Stamp)
		}
		return err
	})
	if err != nil || entry.Result != nil {
		return err
	}
	if err := s.dropper.cancel(ctx, string(id), entry.Stamp); err != nil {
		return fmt.Errorf("operation %q may still run from a drop file; cancel it again: %w", id, err)
	}
	return nil
}
