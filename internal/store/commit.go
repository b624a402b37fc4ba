package store

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/localhandoff/handoff/internal/callback"
)

// commitAll is the only writer. There is no timer: a transaction takes the jobs
// that arrived during the one before.
func (s *Store) commitAll() {
	var b batch
	defer func() {
		if b.tx == nil {
			close(s.queue.ended)
			return
		}
		s.finish(&b, s.interrupted(&b, recover()))
		go s.commitAll()
	}()
	for j := s.queue.peek(s.queue.open); j != nil; j = s.queue.peek(s.queue.open) {
		b.tx = &Tx{store: s, pooled: true}
		err := s.Err()
		if err == nil {
			err = s.reopenIfDue()
		}
		if err == nil && j.mode != between {
			err = s.transact(&b, j.mode)
		}
		// With no transaction, the first job still gets its turn or the error.
		if b.tx.Bolt == nil && s.queue.take() {
			if b.jobs = append(b.jobs, j); err == nil {
				err = j.fn(nil)
			}
		}
		s.finish(&b, err)
		s.queue.runPostponed()
	}
}

// interrupted returns the outcome of a transaction that ended the committer's
// goroutine. After the commit, only a function that the app gave to bbolt's
// OnCommit can have done that. The commit stands, but bbolt has skipped the
// functions after that one, which may include those of [Store.Borrow].
func (s *Store) interrupted(b *batch, panicValue any) error {
	if !b.committed {
		return s.uncertain(fmt.Errorf("code in a transaction did not return (%w)", callback.NewPanic(panicValue)))
	}
	s.Log.Error("a function given to OnCommit did not return", "panic", panicValue, "stack", string(debug.Stack()))
	s.reloadAll()
	return nil
}

// A batch is a transaction and the jobs that have run in it.
type batch struct {
	tx         *Tx
	jobs       []*job
	id         int  // bbolt's number for the transaction
	committing bool // its jobs have run, and have changed something
	committed  bool
}

var errUnchanged = errors.New("nothing to commit")

func (s *Store) transact(b *batch, mode mode) error {
	if err := s.checkSyncs(); err != nil {
		return err
	}
	err := s.guard(func() error { return s.update(b, mode) })
	switch {
	case err == nil || err == errUnchanged: //nolint:errorlint // never wrapped
		return nil
	case b.tx.Bolt == nil:
		return s.fail(explain(s.Path, err))
	case !b.committing:
		return err
	}
	return s.commitFailed(b.id, err)
}

func (s *Store) update(b *batch, mode mode) error {
	defer func() {
		if b.committed {
			// Whatever an OnCommit function has panicked with, it is not damage.
			if value := recover(); value != nil {
				_ = s.interrupted(b, value)
			}
		} else if b.committing && b.tx.Bolt.DB() != nil {
			// If bbolt's own rollback meets damage, it keeps the write lock.
			_ = b.tx.Bolt.Rollback()
		}
	}()
	return s.db.Update(func(bolt *bbolt.Tx) error {
		b.tx.Bolt, b.tx.began, b.id = bolt, time.Now(), bolt.ID()
		if b.id <= s.lastCommit {
			return s.fail(errReplaced(s.Path))
		}
		bolt.OnCommit(func() { b.committed, s.lastCommit = true, b.id })
		err := s.fill(b, mode)
		b.committing = err == nil
		return err
	})
}

// commitFailed works out whether the transaction with that ID may have been written.
func (s *Store) commitFailed(id int, cause error) error {
	newest, err := s.newestCommit()
	switch {
	case errors.Is(err, bolterrors.ErrInvalidMapping):
		return s.remap(cause)
	case err == nil && newest < id && isFull(cause):
		return explain(s.Path, cause)
	}
	return s.uncertain(cause)
}

func (s *Store) newestCommit() (id int, err error) {
	err = s.guard(func() error {
		return s.db.View(func(bolt *bbolt.Tx) error {
			id = bolt.ID()
			return nil
		})
	})
	return id, err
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
		j.err = j.fn(b.tx)
		s.txBytes.Store(int64(b.tx.bytes))
		j.ran.Store(true)
		if mode == alone && j.err != nil {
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

// finish tells the batch's jobs how it has ended. This is where anything is
// acknowledged, so the file must still be the one that the next Open will find.
func (s *Store) finish(b *batch, err error) {
	if err == nil && b.tx.Bolt != nil {
		if moved := s.checkPath(); moved != nil {
			err = fmt.Errorf("%w: %w", ErrUncertain, moved)
		}
	}
	b.tx.finish(err == nil)
	for _, j := range b.jobs {
		if err != nil {
			j.err = err
		}
		j.done <- struct{}{}
	}
	clear(b.jobs)
	*b = batch{jobs: b.jobs[:0]}
}
