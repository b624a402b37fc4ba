package store

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/localhandoff/handoff/handoff"
)

// A Scope lasts while one call of the app's code holds a transaction. A call of the
// library that is given one of its contexts refuses to wait, which could deadlock.
type Scope struct {
	Path  string // of the store that the transaction is on
	ended atomic.Bool
}

type scopeKey struct{}

// Context returns a context that names the scope.
func (s *Scope) Context(parent context.Context) context.Context {
	return context.WithValue(parent, scopeKey{}, s)
}

// End makes the scope's contexts ordinary ones.
func (s *Scope) End() { s.ended.Store(true) }

// CheckNesting returns [handoff.ErrNested] if ctx belongs to code that holds a
// transaction now. That may be on any store, since two can share a database, and
// two that do not can still wait for each other.
func CheckNesting(ctx context.Context) error {
	scope, named := ctx.Value(scopeKey{}).(*Scope)
	if !named || scope.ended.Load() {
		return nil
	}
	return fmt.Errorf("%w (the transaction is on %s)", handoff.ErrNested, scope.Path)
}

// CheckContext reports why a call with ctx must not wait for a transaction.
func CheckContext(ctx context.Context) error {
	if err := CheckNesting(ctx); err != nil {
		return err
	}
	return ctx.Err()
}
