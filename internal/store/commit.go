package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/wait"
)

// ErrUncertain marks a commit that failed and may have reached the disk all the same.
var ErrUncertain = errors.New("the commit failed")

// Do runs fn in a write transaction, shared with whatever else is waiting, and
// returns once all that fn wrote or read is synced. fn cannot be undone, so it
// may return an error only if it has changed nothing. If ctx ends before fn has
// begun, fn never runs.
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
	if !s.queue.add(j) {
		return handoff.ErrClosed
	}
	if !j.done.Wait(ctx) {
		if j.taken.CompareAndSwap(false, true) {
			return ctx.Err()
		}
		<-j.done
	}
	err := j.err
	j.fn, j.err = nil, nil
	jobPool.Put(j)
	return err
}

type insideKey struct{}

// Inside marks ctx as belonging to code that runs in a write transaction.
func Inside(ctx context.Context) context.Context {
	return context.WithValue(ctx, insideKey{}, true)
}

// Nested reports whether ctx came from [Inside].
func Nested(ctx context.Context) bool { return ctx.Value(insideKey{}) != nil }

// Usable reports why a call with ctx must not wait for a transaction.
func Usable(ctx context.Context) error {
	if Nested(ctx) {
		return handoff.ErrNested
	}
	return ctx.Err()
}

// Committing reports whether this goroutine is the one that commits for some store.
func Committing() bool { return callback.Within((*Store).commitAll) }

// commitAll is the only writer. There is no timer: a transaction takes the jobs
// that arrived during the one before.
func (s *Store) commitAll() {
	var b batch
	defer func() {
		if b.tx == nil {
			close(s.queue.ended)
			return
		}
		// The app's code ended this goroutine, as t.Fatal does, or panicked in OnCommit.
		b.finish(s.uncertain(fmt.Errorf("code in a transaction did not return (panic: %v)", recover())))
		go s.commitAll()
	}()
	for j := s.queue.peek(s.queue.open); j != nil; j = s.queue.peek(s.queue.open) {
		b.tx = &Tx{store: s, pooled: true}
		err := s.Err()
		if err == nil && j.mode != between {
			err = s.transact(&b, j.mode)
		}
		// With no transaction, the first job still gets its turn or the error.
		if b.tx.Bolt == nil && s.queue.take() {
			if b.jobs = append(b.jobs, j); err == nil {
				err = j.fn(nil)
			}
		}
		b.finish(err)
		s.queue.runPostponed()
	}
}

// A batch is a transaction and the jobs that have run in it.
type batch struct {
	tx   *Tx
	jobs []*job
}

var errUnchanged = errors.New("nothing to commit")

func (s *Store) transact(b *batch, mode mode) error {
	if err := s.checkSyncs(); err != nil {
		return err
	}
	id, committing := 0, false
	err := s.guard(func() error {
		defer func() {
			// If bbolt's own rollback meets damage, it keeps the write lock.
			if b.tx.Bolt != nil && b.tx.Bolt.DB() != nil && committing {
				_ = b.tx.Bolt.Rollback()
			}
		}()
		return s.db.Update(func(bolt *bbolt.Tx) error {
			b.tx.Bolt, b.tx.began, id = bolt, time.Now(), bolt.ID()
			err := s.fill(b, mode)
			committing = err == nil
			return err
		})
	})
	switch {
	case err == nil || err == errUnchanged: //nolint:errorlint // never wrapped
		return nil
	case b.tx.Bolt == nil:
		return s.fail(explain(s.Path, err))
	case !committing:
		return err
	case isFull(err) && !s.holds(id):
		return explain(s.Path, err)
	}
	return s.uncertain(err)
}

// uncertain stops the store. The commit may be visible and yet not on the disk,
// so nothing may rest on it.
func (s *Store) uncertain(cause error) error {
	return fmt.Errorf("%w: %w", ErrUncertain, s.fail(explain(s.Path, cause)))
}

// fill runs the waiting jobs. An error rolls the transaction back.
func (s *Store) fill(b *batch, mode mode) error {
	for j := s.queue.peek(nil); j != nil && j.mode == mode; j = s.queue.gather(len(b.jobs)) {
		if !s.queue.take() {
			continue
		}
		b.jobs = append(b.jobs, j)
		if j.err = j.fn(b.tx); mode == alone && j.err != nil {
			return j.err
		}
		if mode == alone || b.tx.Full() {
			break
		}
	}
	s.queue.woken.Store(0)
	b.tx.Flush()
	if err := s.Err(); err != nil { // the app's code met damage, and went on
		return err
	}
	if b.tx.changes == 0 {
		return errUnchanged
	}
	if s.commits.Add(1); s.DB == nil {
		s.growAhead(b.tx)
	}
	return nil
}

// holds reports whether the transaction with that ID may have been written.
func (s *Store) holds(id int) bool {
	written := true
	_ = s.View(func(tx *Tx) error {
		written = tx.Bolt.ID() >= id
		return nil
	})
	return written
}

func (b *batch) finish(err error) {
	b.tx.finish(err == nil)
	for _, j := range b.jobs {
		if err != nil {
			j.err = err
		}
		j.done <- struct{}{}
	}
	clear(b.jobs)
	b.tx, b.jobs = nil, b.jobs[:0]
}
