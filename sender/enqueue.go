package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// Enqueue adds an operation to the outbox, and returns once it is on disk.
//
// After an error, a context's included, nothing has been enqueued. The one
// exception is a *[handoff.UncertainError]. If ctx ends during the commit, Enqueue
// waits for that, and gives this error only if it is still stuck seconds later.
func Enqueue[P, R any](ctx context.Context, s *Sender, kind handoff.Kind[P, R], payload P, options ...Option) (*Op[R], error) {
	items := make([]*item, 1)
	if err := prepare(items, kind, []P{payload}, options); err != nil {
		return nil, err
	}
	if err := s.enqueue(ctx, items); err != nil {
		return nil, err
	}
	return &Op[R]{s, items[0].ID, items[0].Stamp}, nil
}

// EnqueueAll is like [Enqueue] for many operations, in one commit: all of them
// or none. Each option applies to all; see [WithIDs].
func EnqueueAll[P, R any](ctx context.Context, s *Sender, kind handoff.Kind[P, R], payloads []P, options ...Option) ([]*Op[R], error) {
	items := make([]*item, len(payloads))
	if err := prepare(items, kind, payloads, options); err != nil {
		return nil, err
	}
	if err := s.enqueue(ctx, items); err != nil {
		return nil, err
	}
	ops := make([]*Op[R], len(items))
	for i, it := range items {
		ops[i] = &Op[R]{s, it.ID, it.Stamp}
	}
	return ops, nil
}

// EnqueueTx adds an operation inside a write transaction on the sender's
// database, which is [Config.DB] or the one given to a callback. It is enqueued
// if and only if tx commits. Its answer comes to [Config.OnResult] and [Sender.Get].
func EnqueueTx[P, R any](tx *bbolt.Tx, s *Sender, kind handoff.Kind[P, R], payload P, options ...Option) (handoff.ID, error) {
	items := make([]*item, 1)
	if err := prepare(items, kind, []P{payload}, options); err != nil {
		return "", err
	}
	if err := s.store.Borrow(tx, func(tx *store.Tx) error { return s.outboxOf(tx).add(items) }); err != nil {
		return "", fmt.Errorf("enqueueing: %w", err)
	}
	return handoff.ID(items[0].ID), nil
}

// prepare does all that needs no transaction, so that callers do it in parallel.
func prepare[P, R any](items []*item, kind handoff.Kind[P, R], payloads []P, options []Option) error {
	o, err := merge(options, len(items))
	if err != nil {
		return fmt.Errorf("enqueueing %q: %w", kind.Name(), err)
	}
	for i := range payloads {
		it := &item{Op: wire.Op{Kind: kind.Name(), Resource: o.resource, IfVersion: o.ifVersion, Deadline: o.deadline}}
		if it.Payload, err = wire.Marshal(payloads[i], wire.MaxPayload); err != nil {
			err = fmt.Errorf("the payload: %w", err)
		} else {
			it.fingerprint, it.ID = it.Fingerprint(), string(o.idOf(i))
			err = wire.Check(&it.Op)
		}
		if err != nil && len(items) > 1 {
			err = fmt.Errorf("at index %d: %w", i, err)
		}
		if err != nil {
			return fmt.Errorf("enqueueing %q: %w", kind.Name(), err)
		}
		items[i] = it
	}
	return nil
}

func (s *Sender) enqueue(ctx context.Context, items []*item) error {
	added := false
	err := s.store.Do(ctx, func(tx *store.Tx) error {
		err := s.outboxOf(tx).add(items)
		added = err == nil && len(items) > 0
		return err
	})
	switch {
	case err == nil:
		return nil
	case added && errors.Is(err, store.ErrUncertain):
		return &handoff.UncertainError{ID: handoff.ID(items[0].ID), Err: err}
	}
	return fmt.Errorf("enqueueing: %w", err)
}

// add gives each item its stamp, which for a repeat is the one it already has.
// It changes nothing if it returns an error.
func (o *outbox) add(items []*item) error {
	if o.sender.closed.Load() {
		return handoff.ErrClosed
	}
	// bbolt inserts in quadratic time unless a transaction's keys come in order.
	byID := items
	if len(items) > 1 {
		byID = slices.Clone(items)
		slices.SortStableFunc(byID, func(a, b *item) int { return strings.Compare(a.ID, b.ID) })
	}
	twins, err := o.findRepeats(byID)
	if err != nil {
		return err
	}
	first := o.last
	for _, it := range items {
		if it.Stamp == 0 && twins[it] == nil {
			it.After, it.Stamp = o.last, store.NextStamp(max(o.last, o.floor), o.tx.Now())
			o.last, o.enqueued, o.bytes = it.Stamp, o.enqueued+1, o.bytes+uint64(len(it.Payload))
			o.added = append(o.added, it)
			o.tx.Charge(len(it.Payload))
		}
	}
	for _, it := range byID {
		if twin := twins[it]; twin != nil {
			it.Stamp = twin.Stamp
		} else if it.Stamp > first {
			(&indexRow{stamp: it.Stamp, fingerprint: it.fingerprint, kind: it.Kind}).put(o.tx, it.ID)
		}
	}
	if o.last > first {
		o.stopWatchingAtCap()
	}
	return nil
}

// stopWatchingAtCap counts what is held for an absent OnResult toward the outbox's
// cap. Once a program without one enqueues past that, the callback is taken to be gone.
func (o *outbox) stopWatchingAtCap() {
	s := o.sender
	if !o.watched || s.config.OnResult != nil {
		return
	}
	if !s.withinCap(o.enqueued-o.finished+o.unseen.count, o.bytes+o.unseen.bytes) {
		o.watched, o.unseen = false, tally{}
		s.log.Warn("no longer keeping answers for an OnResult that has not come for them", "to", s.config.To)
	}
}

func (s *Sender) withinCap(count, bytes uint64) bool {
	return count <= uint64(s.config.MaxPending) && bytes <= uint64(s.config.MaxPendingBytes)
}

// findRepeats stamps the items that the outbox knows, maps those that repeat
// an earlier item to it, and checks that the rest fit.
func (o *outbox) findRepeats(byID []*item) (twins map[*item]*item, err error) {
	count, bytes := o.enqueued-o.finished, o.bytes
	var previous *item
	for _, it := range byID {
		same := true
		if previous != nil && previous.ID == it.ID {
			if twins == nil {
				twins = map[*item]*item{}
			}
			twins[it], same = previous, previous.fingerprint == it.fingerprint
		} else if row, found := getIndex(o.tx, it.ID); found {
			previous, it.Stamp, same = it, row.stamp, row.fingerprint == it.fingerprint
		} else {
			previous, count, bytes = it, count+1, bytes+uint64(len(it.Payload))
		}
		if !same {
			return nil, fmt.Errorf("operation %q: %w", it.ID, handoff.ErrMismatch)
		}
	}
	if count == o.enqueued-o.finished {
		return twins, nil
	}
	return twins, o.checkRoom(count, bytes)
}

func (o *outbox) checkRoom(count, bytes uint64) error {
	s := o.sender
	if !s.withinCap(count, bytes) {
		// What has been answered takes no room, even if that is not stored yet.
		for _, it := range s.answersNotStored() {
			if it.Stamp > o.settled {
				count, bytes = count-1, bytes-uint64(len(it.Payload))
			}
		}
	}
	if !s.withinCap(count, bytes) {
		return fmt.Errorf("%w: %d operations of %d bytes would wait for %s, and the limits are %d and %d",
			handoff.ErrOutboxFull, count, bytes, s.config.To, s.config.MaxPending, s.config.MaxPendingBytes)
	}
	return nil
}
