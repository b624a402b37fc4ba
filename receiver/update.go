package receiver

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/store"
)

// Update runs fn in a write transaction, and returns once its writes are synced.
// If fn returns an error or panics, its writes are undone and Update does the
// same, with the same value. fn runs on another goroutine, so the stack of its
// panic goes to [Config.Logger], and a runtime.Goexit in it is an error.
//
// After any other error nothing has been written, except after a *[handoff.UncertainError].
func (r *Receiver) Update(ctx context.Context, fn func(*Tx) error) error {
	if err := store.CheckContext(ctx); err != nil {
		return fmt.Errorf("updating the store: %w", err)
	}
	var returned error
	var panicked *callback.Panic
	err := r.inbox.store.Write(ctx, func(b *batch) error {
		tx := b.begin(ctx)
		panicked = store.CallIsolated(b.Tx, func() { returned = tx.errOr(fn(tx)) })
		tx.end(panicked == nil && returned == nil)
		return nil
	})
	switch {
	case panicked != nil:
		return r.passOn(panicked)
	case errors.Is(err, store.ErrUncertain) && returned == nil:
		return &handoff.UncertainError{Err: err}
	case err != nil: // what fn returned may rest on writes that were not committed
		return err
	}
	return returned
}

// View runs fn on a snapshot of the store, without waiting for writers. fn
// should not wait for anything either. The snapshot can hold a commit whose sync
// is still under way. A handler must read through its own Tx.
func (r *Receiver) View(ctx context.Context, fn func(*Tx) error) error {
	if err := store.CheckContext(ctx); err != nil {
		return fmt.Errorf("viewing the store: %w", err)
	}
	var returned error
	var panicked *callback.Panic
	err := r.inbox.store.Read(ctx, func(snapshot store.InboxTx) error {
		tx := &Tx{store: snapshot, ctx: ctx, scope: store.Scope{Path: r.inbox.store.Path()}}
		defer tx.invalidate()
		inAppCode(func() {
			panicked = store.Call(snapshot, func() { returned = tx.errOr(fn(tx)) })
		})
		return nil
	})
	switch {
	case panicked != nil:
		return r.passOn(panicked)
	case err != nil:
		return err
	}
	return returned
}

// passOn panics as the app's function did, now that its transaction is over.
func (r *Receiver) passOn(panicked *callback.Panic) error {
	r.inbox.log.Error("a function did not return from its transaction", "error", panicked, "stack", panicked.Stack)
	if panicked.Goexit {
		return fmt.Errorf("updating the store: %w", panicked)
	}
	panic(panicked.Value)
}

// BumpBolt is [Tx.Bump] for code that has a real transaction on the receiver's database.
func (r *Receiver) BumpBolt(tx *bbolt.Tx, resource string) (version uint64, err error) {
	err = r.inbox.store.Borrow(tx, func(b *batch) error {
		borrowed := b.begin(r.inbox.life)
		defer borrowed.end(true)
		version = borrowed.Bump(resource)
		return borrowed.err
	})
	return version, err
}
