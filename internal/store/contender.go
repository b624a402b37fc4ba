package store

import (
	"context"
	"errors"
)

// ErrWithdrawn means that a job was given up before its turn.
var ErrWithdrawn = errors.New("withdrawn before its turn")

// A Contender is one of many who compete for the write lock, such as a connection. The store
// knows how long its turns take, so that one that writes little can pass those that write
// much (see [queue.choose]). It submits one job at a time.
type Contender[T Tx, B Batch[T]] struct {
	store   *Store[T, B]
	history history // the committer's own
}

// NewContender returns a contender whose first turn is taken to be short.
func (s *Store[T, B]) NewContender() *Contender[T, B] { return &Contender[T, B]{store: s} }

// Write is [Store.Write], in the contender's turn. If withdraw is closed before fn has begun,
// fn never runs, and the error is [ErrWithdrawn]. Unlike ctx, it has no effect after that.
func (c *Contender[T, B]) Write(ctx context.Context, withdraw <-chan struct{}, fn func(B) error) error {
	return c.store.submit(ctx, &job[B]{fn: fn, history: &c.history, withdraw: withdraw})
}

// WriteAlone is to [Contender.Write] as [Store.WriteAlone] is to [Store.Write].
func (c *Contender[T, B]) WriteAlone(ctx context.Context, withdraw <-chan struct{}, fn func(B) error) error {
	return c.store.submit(ctx, &job[B]{fn: fn, history: &c.history, withdraw: withdraw, alone: true})
}
