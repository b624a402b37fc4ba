// Package store is how the sender and the receiver reach storage.
//
// [InboxTx] and [OutboxTx] are what they need from a transaction, and a [Database]
// provides those; package bolt is one. A [Store] adds what is the same for every
// database: group commit, the age clock, pruning, and stopping after a failure.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/wait"
)

// Retention periods: the default, and the least that the protocol allows.
const (
	defaultRetention = 30 * day
	minRetention     = day
)

// CheckRetention returns the retention period that an app's setting stands for.
func CheckRetention(setting time.Duration) (time.Duration, error) {
	retention := cmp.Or(setting, defaultRetention)
	if retention < minRetention {
		return 0, fmt.Errorf("a retention of %v is below the least allowed, %v", retention, minRetention)
	}
	return retention, nil
}

// Options describe a [Store]. All are needed.
type Options[T Tx, B Batch[T]] struct {
	BeginBatch func(*Transaction[T]) B
	Retention  time.Duration // from [CheckRetention]
	Now        func() time.Time
	Log        *slog.Logger
}

// A Store is an open inbox or outbox. It is safe for concurrent use.
//
// One goroutine is the committer, which runs every job (commit.go). Others do the
// chores (chores.go, release.go).
type Store[T Tx, B Batch[T]] struct {
	options Options[T, B]
	db      Database[T]
	clock   clock

	queue          queue[B]
	committerEnded chan struct{}
	txBytes        atomic.Int64  // in the transaction in hand
	commits        atomic.Uint64 // since New
	added          atomic.Uint64 // records or entries, since New

	running  context.Context // its cause is why the store has stopped
	stop     context.CancelCauseFunc
	stopOnce sync.Once

	chores    sync.WaitGroup
	choresDue wait.Signal
	endChores context.CancelFunc

	work       atomic.Int64 // bytes, since memory was last given back
	becameBusy wait.Signal
}

// New takes over a database, and closes it if it fails. Call [Store.Start] to begin pruning.
func New[T Tx, B Batch[T]](ctx context.Context, db Database[T], options Options[T, B]) (*Store[T, B], error) {
	s := &Store[T, B]{
		options:        options,
		db:             db,
		committerEnded: make(chan struct{}),
		choresDue:      wait.NewSignal(),
		endChores:      func() {},
		becameBusy:     wait.NewSignal(),
	}
	s.running, s.stop = context.WithCancelCause(context.Background())
	s.queue.arrived.L = &s.queue.mu
	err := s.Read(ctx, func(tx T) error {
		s.clock.start(tx.Clock(), options.Now())
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	go s.commitAll()
	return s, nil
}

// Path names the store's file.
func (s *Store[T, B]) Path() string { return s.db.Path() }

// IsWanted reports whether someone is waiting to open the store.
func (s *Store[T, B]) IsWanted() bool { return s.db.IsWanted() }

// Read runs fn on a snapshot, which may hold a commit that is not synced yet.
// fn must not wait for anything.
func (s *Store[T, B]) Read(ctx context.Context, fn func(T) error) error {
	if err := s.Err(); err != nil {
		return err
	}
	return s.stopOnFailure(s.db.Read(ctx, fn))
}

// ReadSynced is like [Store.Read], but returns only once the store's commits that fn
// may have seen are synced. It waits for no job.
func (s *Store[T, B]) ReadSynced(ctx context.Context, fn func(T) error) error {
	if err := s.Read(ctx, fn); err != nil {
		return err
	}
	if synced := s.queue.syncInHand(); synced != nil {
		select {
		case <-synced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return s.Err()
}

// Borrow runs fn in a write transaction that the app will end. The batch is flushed
// and never applied, since the store does not see the commit.
func (s *Store[T, B]) Borrow(native any, fn func(B) error) error {
	if err := s.Err(); err != nil {
		return err
	}
	return s.stopOnFailure(s.db.Borrow(native, func(tx T) error {
		transaction := s.begin(tx)
		transaction.Borrowed = true
		batch := s.options.BeginBatch(transaction)
		if err := fn(batch); err != nil {
			return err
		}
		batch.Flush()
		return nil
	}))
}

// Stopped is closed once the store has failed or been closed.
func (s *Store[T, B]) Stopped() <-chan struct{} { return s.running.Done() }

// Err returns why the store has stopped, or nil.
func (s *Store[T, B]) Err() error {
	if s.running.Err() == nil { // this takes no lock, unlike Cause
		return nil
	}
	return context.Cause(s.running)
}

// stopOnFailure passes on a database's error. If that is a *Failure, it stops the
// store and returns the error that all later calls get.
func (s *Store[T, B]) stopOnFailure(err error) error {
	failure, failed := err.(*Failure) //nolint:errorlint // unwrapping could run the app's code
	if !failed {
		return err
	}
	s.stopOnce.Do(func() {
		s.options.Log.Error("the store has stopped", "error", failure.Err)
		s.stop(fmt.Errorf("%w; %w", failure.Err, handoff.ErrStopped))
	})
	if failure.Uncertain {
		return fmt.Errorf("%w: %w", ErrUncertain, s.Err())
	}
	return s.Err()
}

// Close finishes the jobs that are waiting, and closes the database.
func (s *Store[T, B]) Close() error {
	s.endChores()
	s.chores.Wait()
	s.report(s.saveClock())
	s.report(s.compact())
	s.queue.close()
	<-s.committerEnded
	return s.Abandon()
}

// Abandon closes a store that was never started. It does not wait for a write
// lock, which an app may hold on its own database for any time.
func (s *Store[T, B]) Abandon() error {
	s.queue.close()
	s.stopOnce.Do(func() { s.stop(handoff.ErrClosed) })
	return s.db.Close()
}
