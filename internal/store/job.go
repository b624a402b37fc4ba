package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/wait"
)

// ErrUncertain marks a commit that was not seen to succeed, and that may be on the disk all the same.
var ErrUncertain = errors.New("the commit is not confirmed")

// A caller whose context has ended still waits for a commit that holds its
// writes. It calls the commit stuck after CommitGrace, and as much longer as a
// slow disk would need for the transaction's bytes.
const (
	CommitGrace        = 2 * time.Second
	slowBytesPerSecond = 8 << 20
)

// A job is a function that runs in a write transaction, and the caller that waits for its commit.
type job[B any] struct {
	fn    func(B) error
	alone bool

	// For a [Contender]'s:
	history  *history
	withdraw <-chan struct{}

	passed bool // it went ahead of a job that came before it

	taken atomic.Bool // by the committer to run it, or by its caller to withdraw it
	ran   atomic.Bool // fn has returned, and only the commit is left
	err   error
	done  wait.Signal
}

// Write runs fn in a write transaction, shared with whatever else is waiting, and
// returns once all that fn wrote or read is synced. fn cannot be undone, so it
// may return an error only if it has changed nothing.
//
// If ctx ends before fn has begun, fn never runs. If it ends later and the commit
// is stuck, the error matches [ErrUncertain]. Write never returns while fn runs.
func (s *Store[T, B]) Write(ctx context.Context, fn func(B) error) error {
	return s.submit(ctx, &job[B]{fn: fn})
}

// WriteAlone is like [Store.Write], but fn gets a transaction to itself, which an
// error rolls back.
func (s *Store[T, B]) WriteAlone(ctx context.Context, fn func(B) error) error {
	return s.submit(ctx, &job[B]{fn: fn, alone: true})
}

func (s *Store[T, B]) submit(ctx context.Context, j *job[B]) error {
	if err := CheckContext(ctx); err != nil {
		return err
	}
	j.done = wait.NewSignal()
	if !s.queue.add(j) {
		return handoff.ErrClosed
	}
	if j.withdraw != nil {
		select {
		case <-j.done:
			return j.err
		case <-ctx.Done():
		case <-j.withdraw:
			if j.taken.CompareAndSwap(false, true) {
				return ErrWithdrawn
			}
		}
	}
	if j.done.Wait(ctx) {
		return j.err
	}
	if j.taken.CompareAndSwap(false, true) {
		return ctx.Err()
	}
	if s.awaitCommit(j) {
		return j.err
	}
	return fmt.Errorf("%w: %s is held up, as by an open read transaction or a slow handler: %w", ErrUncertain, s.Path(), ctx.Err())
}

// awaitCommit waits for a job that has begun, and reports false if its commit is
// stuck. It counts ticks and not the clock, so that a suspend uses up no grace.
func (s *Store[T, B]) awaitCommit(j *job[B]) bool {
	const tick = 100 * time.Millisecond
	for waited := time.Duration(0); waited < s.grace(); {
		select {
		case <-j.done:
			return true
		case <-time.After(tick):
		}
		if j.ran.Load() {
			waited += tick
		}
	}
	return false
}

func (s *Store[T, B]) grace() time.Duration {
	return CommitGrace + time.Duration(s.txBytes.Load()/slowBytesPerSecond)*time.Second
}
