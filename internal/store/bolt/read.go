package bolt

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
)

func (d *db) read(ctx context.Context, fn func(*tx) error) error {
	for {
		unmapped, err := d.tryRead(ctx, fn)
		if !unmapped {
			return err
		}
		if d.shared {
			return failure(explain(d.path, err))
		}
		// A write begins by opening the file again.
		if err := d.write(func(*tx) error { return nil }); err != nil {
			return err
		}
	}
}

// tryRead reports unmapped if bbolt has closed the file or given up its mapping.
func (d *db) tryRead(ctx context.Context, fn func(*tx) error) (unmapped bool, err error) {
	d.replacing.RLock()
	defer d.replacing.RUnlock()
	if d.closed.Load() {
		return false, handoff.ErrClosed
	}
	begun := d.beginRead(ctx)
	if err := begun.err; err != nil {
		return errors.Is(err, bolterrors.ErrInvalidMapping) || errors.Is(err, bolterrors.ErrDatabaseNotOpen), err
	}
	defer begun.native.Rollback() //nolint:errcheck // it fails only if the transaction has ended
	return false, (&tx{db: d, native: begun.native}).run(fn)
}

// A begun is the result of bbolt's Begin.
type begun struct {
	native *bbolt.Tx
	err    error
}

// beginRead ends with ctx. A commit that has to map the file anew waits for the
// readers that there are, for any time, and keeps new ones waiting meanwhile.
func (d *db) beginRead(ctx context.Context) begun {
	bolt := d.bolt
	begin := func() (b begun) {
		b.err = d.guard(nil, func() (err error) {
			b.native, err = bolt.Begin(false)
			return err
		})
		return b
	}
	if ctx.Done() == nil {
		return begin()
	}
	result := make(chan begun, 1)
	go func() { result <- begin() }()
	select {
	case b := <-result:
		return b
	case <-ctx.Done():
	}
	// A context that has ended does not fail a read that need not wait.
	select {
	case b := <-result:
		return b
	case <-time.After(store.CommitGrace):
	}
	go func() {
		if b := <-result; b.err == nil {
			_ = b.native.Rollback()
		}
	}()
	return begun{err: ctx.Err()}
}
