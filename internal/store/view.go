package store

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// View runs fn on a snapshot, which may hold a commit that is not synced yet.
// fn must not wait for anything.
func (s *Store) View(ctx context.Context, fn func(*Tx) error) error {
	for {
		needsReopening, err := s.view(ctx, fn)
		if !needsReopening {
			return err
		}
		if s.DB != nil {
			return s.fail(explain(s.Path, err))
		}
		// The committer opens the file again before it runs any job.
		if err := s.Do(ctx, func(*Tx) error { return nil }); err != nil {
			return err
		}
	}
}

func (s *Store) view(ctx context.Context, fn func(*Tx) error) (needsReopening bool, err error) {
	s.swap.RLock()
	defer s.swap.RUnlock()
	if err := s.Err(); err != nil {
		return false, err
	}
	bolt, err := s.beginRead(ctx)
	if err != nil {
		return errors.Is(err, bolterrors.ErrInvalidMapping) || errors.Is(err, bolterrors.ErrDatabaseNotOpen), err
	}
	defer bolt.Rollback() //nolint:errcheck // it fails only if the transaction has ended
	return false, s.guard(func() error { return fn(&Tx{Bolt: bolt, store: s}) })
}

type snapshot struct {
	bolt *bbolt.Tx
	err  error
}

// beginRead ends with ctx. A commit that has to map the file anew waits for the
// readers that there are, for any time, and keeps new ones waiting meanwhile.
func (s *Store) beginRead(ctx context.Context) (*bbolt.Tx, error) {
	db := s.db
	begin := func() (begun snapshot) {
		begun.err = s.guard(func() (err error) {
			begun.bolt, err = db.Begin(false)
			return err
		})
		return begun
	}
	if ctx.Done() == nil {
		begun := begin()
		return begun.bolt, begun.err
	}
	result := make(chan snapshot, 1)
	go func() { result <- begin() }()
	select {
	case begun := <-result:
		return begun.bolt, begun.err
	case <-ctx.Done():
	}
	// A context that has ended does not fail a read that need not wait.
	select {
	case begun := <-result:
		return begun.bolt, begun.err
	case <-time.After(commitGrace):
	}
	go func() {
		if begun := <-result; begun.err == nil {
			_ = begun.bolt.Rollback()
		}
	}()
	return nil, ctx.Err()
}
