package sender

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// Enqueue adds an operation to the outbox, and returns once it is on disk.
//
// After an error, a context's included, nothing has been enqueued. The one
// exception is a *[handoff.UncertainError]. If ctx ends during the commit, Enqueue
// waits for that, and gives this error only if it is still stuck seconds later.
func Enqueue[P, R any](ctx context.Context, s *Sender, kind handoff.Kind[P, R], payload P, options ...Option) (*Op[R], error) {
	op, err := prepareOne(kind, payload, options)
	if err != nil {
		return nil, err
	}
	if err := s.outbox.enqueue(ctx, []*rules.Operation{op}); err != nil {
		return nil, err
	}
	return &Op[R]{s.outbox, op.ID, op.Stamp}, nil
}

// EnqueueAll is like [Enqueue] for many operations, in one commit: all of them
// or none. Each option applies to all; see [WithIDs].
func EnqueueAll[P, R any](ctx context.Context, s *Sender, kind handoff.Kind[P, R], payloads []P, options ...Option) ([]*Op[R], error) {
	all, distinct, err := prepareAll(kind, payloads, options)
	if err != nil {
		return nil, err
	}
	if err := s.outbox.enqueue(ctx, distinct); err != nil {
		return nil, err
	}
	ops := make([]*Op[R], len(all))
	for i, op := range all {
		ops[i] = &Op[R]{s.outbox, op.ID, op.Stamp}
	}
	return ops, nil
}

// EnqueueTx adds an operation inside a write transaction on the sender's
// database, which is [Config.DB] or the one given to a callback. It is enqueued
// if and only if tx commits. Its answer comes to [Config.OnResult] and [Sender.Get].
func EnqueueTx[P, R any](tx *bbolt.Tx, s *Sender, kind handoff.Kind[P, R], payload P, options ...Option) (handoff.ID, error) {
	op, err := prepareOne(kind, payload, options)
	if err != nil {
		return "", err
	}
	var state rules.State
	err = s.outbox.store.Borrow(tx, func(b *batch) error {
		err := b.enqueue([]*rules.Operation{op})
		state = b.state
		return err
	})
	if err != nil {
		return "", fmt.Errorf("enqueueing: %w", err)
	}
	tx.OnCommit(func() { s.outbox.tracker.confirm(state) })
	s.settler.expectAppCommit()
	return handoff.ID(op.ID), nil
}

// enqueue returns once the operations are synced, and the tracker has them.
func (o *outbox) enqueue(ctx context.Context, ops []*rules.Operation) error {
	written := false
	err := o.store.Write(ctx, func(b *batch) error {
		err := b.enqueue(ops)
		written = err == nil && len(ops) > 0
		return err
	})
	switch {
	case err == nil:
		return nil
	case written && errors.Is(err, store.ErrUncertain):
		return &handoff.UncertainError{ID: handoff.ID(ops[0].ID), Err: err}
	}
	return fmt.Errorf("enqueueing: %w", err)
}

func prepareOne[P, R any](kind handoff.Kind[P, R], payload P, options []Option) (op *rules.Operation, err error) {
	merged, err := merge(options, 1)
	if err == nil {
		op, err = prepare(kind, payload, &merged, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("enqueueing %q: %w", kind.Name(), err)
	}
	return op, nil
}

// prepareAll returns an operation for each payload, in which those with one ID are
// the same operation, and a list without such repeats.
func prepareAll[P, R any](kind handoff.Kind[P, R], payloads []P, options []Option) (all, distinct []*rules.Operation, err error) {
	merged, err := merge(options, len(payloads))
	if err != nil {
		return nil, nil, fmt.Errorf("enqueueing %q: %w", kind.Name(), err)
	}
	byID := make(map[string]*rules.Operation, len(payloads))
	for i, payload := range payloads {
		op, err := prepare(kind, payload, &merged, i)
		if err != nil && len(payloads) > 1 {
			err = fmt.Errorf("at index %d: %w", i, err)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("enqueueing %q: %w", kind.Name(), err)
		}
		if first := byID[op.ID]; first == nil {
			byID[op.ID] = op
			distinct = append(distinct, op)
		} else if first.Fingerprint != op.Fingerprint {
			return nil, nil, fmt.Errorf("enqueueing: %w", errMismatch(op))
		}
		all = append(all, byID[op.ID])
	}
	return all, distinct, nil
}

// prepare encodes and hashes an operation. That needs no lock, so callers do it in parallel.
func prepare[P, R any](kind handoff.Kind[P, R], payload P, options *Option, index int) (*rules.Operation, error) {
	encoded, err := wire.Marshal(payload, wire.MaxPayload)
	if err != nil {
		return nil, fmt.Errorf("the payload: %w", err)
	}
	op := &rules.Operation{
		ID:        string(options.idOf(index)),
		Kind:      kind.Name(),
		Payload:   encoded,
		Resource:  options.resource,
		IfVersion: options.ifVersion,
		Deadline:  options.deadline,
	}
	op.Fingerprint = rules.FingerprintOf(&op.Op)
	return op, wire.Check(&op.Op)
}
