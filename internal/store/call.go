package store

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
)

// Call runs the app's code inside the transaction, and returns nil unless it
// panics. On the store's own goroutine it must be used within [Tx.Isolate].
func (tx *Tx) Call(fn func()) (panicked *callback.Panic) {
	defer func() {
		value := recover()
		if value == nil {
			return
		}
		if _, known := value.(damage); known {
			panic(value)
		}
		// Misuse of bbolt, or of another mapped file, panics just as damage does.
		// So the store's file decides which it was.
		if mayBeDamage(value) {
			tx.store.report(tx.store.withTree(tx, func() bool { return false }, func(t *tree) { t.verify(tx.Bolt) }))
		}
		panicked = callback.NewPanic(value)
	}()
	fn()
	return nil
}

// Isolate runs fn, which uses [Tx.Call], so that a runtime.Goexit in the app's
// code ends only fn and not the transaction. It returns nil unless that
// happens. It costs a goroutine, so one Isolate should cover many calls.
func (tx *Tx) Isolate(fn func()) (exited *callback.Panic) {
	panicked := callback.Run(func() { isolated(fn) })
	if panicked != nil && !panicked.Goexit {
		panic(panicked.Value)
	}
	return panicked
}

// isolated runs fn, and labels a panic that comes from a damaged file. That must
// happen on this goroutine, since it goes by the stack.
func isolated(fn func()) {
	defer func() {
		value := recover()
		if value == nil {
			return
		}
		if mayBeDamage(value) {
			value = damage(fmt.Sprint(value))
		}
		panic(value)
	}()
	fn()
}

// Run is [Tx.Call] within [Tx.Isolate].
func (tx *Tx) Run(fn func()) (panicked *callback.Panic) {
	if exited := tx.Isolate(func() { panicked = tx.Call(fn) }); exited != nil {
		return exited
	}
	return panicked
}

// Committing reports whether some store's next commit waits for this goroutine.
func Committing() bool { return callback.Within((*Store).commitAll) || callback.Within(isolated) }

// A Scope lasts while one call of the app's code holds a transaction.
type Scope struct{ ended atomic.Bool }

type scopeKey struct{}

// Context marks ctx as [Nested], until the scope ends.
func (s *Scope) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, s)
}

// End makes the scope's contexts ordinary ones.
func (s *Scope) End() { s.ended.Store(true) }

// Nested reports whether ctx belongs to code that holds a transaction now.
func Nested(ctx context.Context) bool {
	scope, marked := ctx.Value(scopeKey{}).(*Scope)
	return marked && !scope.ended.Load()
}

// Usable reports why a call with ctx must not wait for a transaction.
func Usable(ctx context.Context) error {
	if Nested(ctx) {
		return handoff.ErrNested
	}
	return ctx.Err()
}
