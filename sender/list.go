package sender

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
)

// This file lets the app look at the outbox's operations, and dismiss those that it has seen.

// pageBytes is how much of the outbox a listing holds in memory at once.
const pageBytes = 1 << 20

// Get returns the operation with that ID, or [handoff.ErrNotFound]. A finished
// one is there for the retention period.
func (s *Sender) Get(id handoff.ID) (Entry, error) {
	op, err := s.outbox.read(id)
	if err == nil && op.Result == nil {
		// The store does not know of an answer until that is committed.
		switch place, answered := s.outbox.tracker.locate(op.Stamp); place {
		case rules.Answered:
			op = answered
		case rules.Settled: // just now
			op, err = s.outbox.read(id)
		default:
		}
	}
	if err != nil {
		return Entry{}, err
	}
	return entryOf(op), nil
}

// read returns an operation as the store has it, with its payload if that is kept.
func (o *outbox) read(id handoff.ID) (op *rules.Operation, err error) {
	err = o.store.Read(context.Background(), func(tx store.OutboxTx) error {
		entry, err := find(tx, id)
		if err != nil {
			return err
		}
		op = &rules.Operation{ID: string(id), Kind: entry.Kind, Stamp: entry.Stamp, Result: entry.Result}
		switch {
		case entry.Result == nil:
			for pending := range tx.Unsettled(rules.Span{After: entry.Stamp - 1, Last: entry.Stamp}) {
				op = pending
			}
		case entry.Held:
			for _, held := range readHeld(tx, entry.Stamp-1, 1) {
				op = held
			}
		}
		return nil
	})
	return op, err
}

// Pending yields the operations that have no final answer, oldest first. After
// an error it stops.
func (s *Sender) Pending() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for span := s.outbox.tracker.pending(); ; {
			page, err := s.outbox.readUnsettled(span, pageBytes)
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if len(page) == 0 || !yieldPage(yield, page) {
				return
			}
			span.After = page[len(page)-1].Stamp
		}
	}
}

// Refused yields the operations that were not accepted and of which the app has
// not been told, oldest first, with their payloads. They stay until [Op.Wait] or
// [Config.OnResult] has given their answers, or until [Sender.Dismiss].
//
// One whose Err is [handoff.ErrForgotten] may have had its effect, so look at that
// before you enqueue its payload again.
func (s *Sender) Refused() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		answered, told := s.outbox.tracker.answered()
		var after uint64
		isNotListed := func(op *rules.Operation) bool {
			_, isTold := told[op.Stamp]
			return isTold || !op.Refused()
		}
		for {
			var page []*rules.Operation
			err := s.outbox.store.Read(context.Background(), func(tx store.OutboxTx) error {
				page = readHeld(tx, after, rules.StoreAtCount)
				return nil
			})
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if len(page) == 0 {
				break
			}
			after = page[len(page)-1].Stamp
			if !yieldPage(yield, slices.DeleteFunc(page, isNotListed)) {
				return
			}
		}
		// Those that are not stored yet will be held, unless they go to OnResult.
		if !s.outbox.hasOnResult {
			answered = slices.DeleteFunc(answered, func(op *rules.Operation) bool { return op.Stamp <= after || isNotListed(op) })
			yieldPage(yield, answered)
		}
	}
}

// yieldPage reports whether to go on. No transaction is open meanwhile, so the loop
// may use the sender.
func yieldPage(yield func(Entry, error) bool, page []*rules.Operation) bool {
	for _, op := range page {
		if !yield(entryOf(op), nil) {
			return false
		}
	}
	return true
}

// readHeld returns up to limit held operations with stamps above after, and at most a page of them.
func readHeld(tx store.OutboxTx, after uint64, limit int) (page []*rules.Operation) {
	size := 0
	for op := range tx.Held(after) {
		page = append(page, op)
		size += op.Cost() + len(op.Result.Body)
		if len(page) == limit || size >= pageBytes {
			break
		}
	}
	return page
}

// Dismiss takes a finished operation off the list that [Sender.Refused] gives,
// and lets go of its payload. If [Config.OnResult] has yet to get its answer, of
// any sort, it never will. For a pending operation it returns [handoff.ErrPending].
func (s *Sender) Dismiss(ctx context.Context, id handoff.ID) error {
	if err := s.settler.settle(ctx); err != nil {
		return err
	}
	return s.outbox.store.Write(ctx, func(b *batch) error {
		entry, err := find(b.Tx, id)
		if err != nil {
			return err
		}
		if entry.Result == nil {
			return fmt.Errorf("operation %q cannot be dismissed, only cancelled: %w", id, handoff.ErrPending)
		}
		b.releasePayload(string(id))
		return nil
	})
}
