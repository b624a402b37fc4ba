package store

import (
	"context"
	"errors"
)

// ErrWithdrawn means that a job was given up before its turn.
var ErrWithdrawn = errors.New("withdrawn before its turn")

// A Writer is one of many who compete for the write lock, such as a connection. The store
// knows how long its turns take, so that one that writes little can pass those that write
// much (see [queue.choose]). It submits one job at a time.
type Writer[T Tx, B Batch[T]] struct {
	store   *Store[T, B]
	history history // the committer's own
}

// NewWriter returns a writer whose first turn is taken to be short.
func (s *Store[T, B]) NewWriter() *Writer[T, B] { return &Writer[T, B]{store: s} }

// Write is [Store.Write], in the writer's turn. If withdraw is closed before fn has begun,
// fn never runs, and the error is [ErrWithdrawn]. Unlike ctx, it has no effect after that.
func (w *Writer[T, B]) Write(ctx context.Context, withdraw <-chan struct{}, fn func(B) error) error {
	return w.store.submit(ctx, &job[B]{fn: fn, history: &w.history, withdraw: withdraw})
}

// WriteAlone is to [Writer.Write] as [Store.WriteAlone] is to [Store.Write].
func (w *Writer[T, B]) WriteAlone(ctx context.Context, withdraw <-chan struct{}, fn func(B) error) error {
	return w.store.submit(ctx, &job[B]{fn: fn, history: &w.history, withdraw: withdraw, alone: true})
}
