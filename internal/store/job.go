package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/wait"
)

// ErrUncertain marks a commit that was not seen to succeed, and that may be on the disk all the same.
var ErrUncertain = errors.New("the commit is not confirmed")

// A caller whose context has ended still waits for a commit that holds its
// writes. It calls the commit stuck after commitGrace, and as much longer as a
// slow disk would need for the transaction's bytes.
const (
	commitGrace        = 2 * time.Second
	slowBytesPerSecond = 8 << 20
)

// Do runs fn in a write transaction, shared with whatever else is waiting, and
// returns once all that fn wrote or read is synced. fn cannot be undone, so it
// may return an error only if it has changed nothing.
//
// If ctx ends before fn has begun, fn never runs. If it ends later and the commit
// is stuck, the error matches [ErrUncertain]. Do never returns while fn runs.
func (s *Store) Do(ctx context.Context, fn func(*Tx) error) error {
	return s.submit(ctx, together, fn)
}

// Alone is like [Store.Do], but fn gets a transaction to itself, which an error
// rolls back.
func (s *Store) Alone(ctx context.Context, fn func(*Tx) error) error {
	return s.submit(ctx, alone, fn)
}

type mode int

const (
	together mode = iota
	alone
	between // between two transactions, with a nil *Tx
)

type job struct {
	fn    func(*Tx) error
	mode  mode
	taken atomic.Bool // by the committer to run it, or by its caller to withdraw it
	ran   atomic.Bool // fn has returned, and only the commit is left
	err   error
	done  wait.Signal
}

var jobPool = sync.Pool{New: func() any { return &job{done: wait.NewSignal()} }}

func (s *Store) submit(ctx context.Context, mode mode, fn func(*Tx) error) error {
	if err := Usable(ctx); err != nil {
		return err
	}
	j := jobPool.Get().(*job)
	j.fn, j.mode = fn, mode
	j.taken.Store(false)
	j.ran.Store(false)
	if !s.queue.add(j) {
		return handoff.ErrClosed
	}
	if !j.done.Wait(ctx) {
		if j.taken.CompareAndSwap(false, true) {
			return ctx.Err()
		}
		if !s.awaitCommit(j) {
			return fmt.Errorf("%w: %s is held up, as by an open read transaction or a slow handler: %w", ErrUncertain, s.Path, ctx.Err())
		}
	}
	err := j.err
	j.fn, j.err = nil, nil
	jobPool.Put(j)
	return err
}

// awaitCommit waits for a job that has begun, and reports false if its commit is
// stuck. It counts ticks and not the clock, so that a suspend uses up no grace.
func (s *Store) awaitCommit(j *job) bool {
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

func (s *Store) grace() time.Duration {
	return commitGrace + time.Duration(s.txBytes.Load()/slowBytesPerSecond)*time.Second
}
