package bolt

import (
	"errors"
	"fmt"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/fault"
	"github.com/localhandoff/handoff/internal/store"
)

// A stage is how far a write transaction has got.
type stage int

const (
	beginning stage = iota
	running
	committing
	committed
)

// A write is one write transaction.
type write struct {
	tx    *tx
	id    int // bbolt's number for it
	stage stage
}

var errUnchanged = errors.New("nothing to commit")

func (d *db) write(fn func(*tx) error) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	if err := d.readyToWrite(); err != nil {
		return err
	}
	w := &write{tx: &tx{db: d, memory: reusedMemory()}}
	defer w.tx.memory.release()

	// bbolt calls the app's OnCommit functions, which may end their goroutine.
	var err error
	panicked := store.RunWithWriteLock(func() { err = d.update(w, fn) })
	return d.outcome(w, err, panicked)
}

func (d *db) update(w *write, fn func(*tx) error) error {
	defer func() {
		// If bbolt's own rollback meets damage, it keeps the write lock.
		if w.stage == committing && w.tx.native.DB() != nil {
			_ = w.tx.native.Rollback()
		}
	}()
	// If this function returns nil, bbolt writes the pages, syncs, writes the meta page, and syncs again.
	return d.bolt.Update(func(native *bbolt.Tx) error {
		w.tx.native = native
		w.id = native.ID()
		w.stage = running
		native.OnCommit(func() { w.stage = committed }) // it is the first to be called
		switch {
		case d.closed.Load():
			return handoff.ErrClosed
		case w.id <= d.lastCommit:
			return failure(errReplaced(d.path))
		}
		if err := w.tx.run(fn); err != nil {
			return err
		}
		if w.tx.changes == 0 {
			// What it has read is synced already: opening syncs, and a commit in doubt stops the store.
			return errUnchanged
		}
		if !d.shared {
			d.growAhead(w.tx)
		}
		w.stage = committing
		return nil
	})
}

// outcome says what a transaction means for the store, from how far it got and how it ended.
func (d *db) outcome(w *write, err error, panicked *callback.Panic) error {
	switch {
	case w.stage == committed:
		if panicked != nil {
			d.log.Error("a function given to OnCommit did not return", "error", panicked, "stack", panicked.Stack)
		}
		d.lastCommit = w.id
		d.commits.Add(1)
		return d.confirmPath()
	case panicked != nil:
		return &store.Failure{Err: d.explainPanic(nil, panicked), Uncertain: w.stage == committing}
	case w.stage == beginning:
		return failure(explain(d.path, err))
	case w.stage == committing:
		return d.commitFailed(w.id, err)
	case err == errUnchanged: //nolint:errorlint // never wrapped
		return d.confirmPath()
	}
	return err
}

// commitFailed works out whether the transaction with that ID may have been written.
func (d *db) commitFailed(id int, cause error) error {
	if errors.Is(cause, bolterrors.ErrMaxSizeReached) {
		cause = fmt.Errorf("%w: %w", handoff.ErrDiskFull, cause) // the app has set a limit
	}
	var newest int
	err := d.peek(func(native *bbolt.Tx) { newest = native.ID() })
	switch {
	case errors.Is(err, bolterrors.ErrInvalidMapping):
		return d.remap(cause)
	case err == nil && newest < id && fault.IsDiskFull(cause):
		return explain(d.path, cause)
	}
	// The commit may be visible and yet not on the disk, so nothing may rest on it.
	return &store.Failure{Err: explain(d.path, cause), Uncertain: true}
}

// peek looks at the newest commit, with writing held.
func (d *db) peek(look func(*bbolt.Tx)) error {
	return d.guard(nil, func() error {
		return d.bolt.View(func(native *bbolt.Tx) error {
			look(native)
			return nil
		})
	})
}

func (d *db) borrow(native *bbolt.Tx, fn func(*tx) error) error {
	// The app holds the write lock, so the database is not being replaced.
	if native == nil || !native.Writable() || native.DB() != d.bolt {
		return fmt.Errorf("the transaction must be an open, writable one on %s; to use the app's own database, set Config.DB", d.path)
	}
	if err := d.checkUsable(); err != nil {
		return err
	}
	if err := d.checkPath(); err != nil {
		return err
	}
	return (&tx{db: d, native: native}).run(fn)
}
