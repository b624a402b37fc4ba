package sender

import (
	"context"
	"errors"
	"fmt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/outcome"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// An Op is an operation that has been enqueued. It is delivered whether or not
// anyone waits for it.
type Op[R any] struct {
	outbox *outbox
	id     string
	stamp  uint64
}

// ID returns the operation's ID.
func (op *Op[R]) ID() handoff.ID { return handoff.ID(op.id) }

// Wait returns the operation's result, once there is a final answer. It may be
// called again while the sender is open and the operation is retained. An error
// about the operation is one of:
//
//   - a *[handoff.Rejection]: the operation had no effect, and never will.
//   - [handoff.ErrMismatch]: the receiver knows the ID as another operation.
//   - [handoff.ErrForgotten]: the outcome cannot be known.
//   - [handoff.ErrBadResult]: it was accepted, but its result does not fit R.
//   - [handoff.ErrPending], along with the reason, such as ctx's error: the
//     operation is still in the outbox, and nothing is lost.
//
// Any other, such as [handoff.ErrClosed], says nothing about its outcome.
func (op *Op[R]) Wait(ctx context.Context) (result R, err error) {
	answer, err := op.outbox.tracker.await(ctx, op.stamp, true)
	if err == nil && answer == nil {
		answer, err = op.outbox.storedAnswer(ctx, op.id, op.stamp)
	}
	if err != nil {
		return result, fmt.Errorf("operation %q: %w", op.id, err)
	}
	return outcome.Value[R](answer)
}

// storedAnswer returns the answer to an operation that is Settled.
func (o *outbox) storedAnswer(ctx context.Context, id string, stamp uint64) (*wire.Result, error) {
	var entry rules.Entry
	err := o.store.Read(ctx, func(tx store.OutboxTx) error {
		entry, _ = tx.Find(id)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if entry.Stamp != stamp || entry.Result == nil {
		return nil, fmt.Errorf("%w: it finished longer ago than the retention period", handoff.ErrNotFound)
	}
	if entry.Held {
		o.tracker.tellStored(stamp, entry.Result)
	}
	return entry.Result, nil
}

// Flush waits until all that was enqueued before it has a final answer, and the
// answers are stored. They need not be accepted; see [Sender.Refused]. If ctx
// ends first, the error matches [handoff.ErrPending]. Flush does not wait for an
// OnResult that keeps failing.
func (s *Sender) Flush(ctx context.Context) error {
	last := s.outbox.tracker.stored().Last
	_, err := s.outbox.tracker.await(ctx, last, false)
	if err == nil {
		err = s.settleUpTo(ctx, last)
	}
	if err != nil {
		return fmt.Errorf("flushing the outbox: %w", err)
	}
	return nil
}

// settleUpTo stores the answers, and does not mind if ctx ends once those up to the stamp are stored.
func (s *Sender) settleUpTo(ctx context.Context, stamp uint64) error {
	err := s.settler.settle(ctx)
	if err == nil || !errors.Is(err, ctx.Err()) {
		return err
	}
	if place, _ := s.outbox.tracker.locate(stamp); place == rules.Settled {
		return nil
	}
	return fmt.Errorf("%w in the outbox: %w", handoff.ErrPending, err)
}
