// Package bolt keeps an inbox or an outbox in bbolt, in the format 1 of docs/storage.md.
//
// The files, from the top down:
//
//   - inbox.go and outbox.go are the typed transactions, with the layout of their rows.
//     queue.go has an outbox's payloads, and layout.go the tables that a store has.
//   - tx.go is the transaction under those, and packed.go, rows.go and table.go its tables.
//   - write.go and read.go run transactions. After a commit, path.go makes sure that it
//     went to the file at the store's path. verify.go finds damage.
//   - file.go and lock.go have a file of the store's own, and share.go an app's database.
package bolt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/fault"
	"github.com/localhandoff/handoff/internal/store"
)

// Options say where a store is. Now and Log are needed.
type Options struct {
	Path string        // the store's own file, or
	DB   *bbolt.DB     // the app's database
	Wait time.Duration // for another process to let go of the file

	Now func() time.Time
	Log *slog.Logger
}

// A db is a store's tables in a bbolt file.
type db struct {
	layout
	path   string
	shared bool // the file is the app's database
	log    *slog.Logger

	owner  io.Closer // keeps other Opens out
	closed atomic.Bool

	// writing is held for each write transaction, and to replace bolt.
	writing    sync.Mutex
	lastCommit int   // bbolt's number for the store's last commit to this file
	reopenDue  bool  // bolt is closed, and the disk was too full to open it again
	filled     int64 // how far the file is known to have blocks on the disk

	// replacing is held for reading by each read transaction, and for writing to replace bolt.
	replacing sync.RWMutex
	bolt      *bbolt.DB
	identity  fs.FileInfo // of the file that bolt has open
	file      *os.File    // bolt's descriptor, unless the file is shared
	pageSize  int

	// For verify.go:
	needsVerifying bool // the tree was too large to verify at open
	commits        atomic.Uint64
	soundUntil     atomic.Pointer[time.Time]
}

// open opens the store, and creates it if it does not exist. All that it holds is
// synced when open returns.
func open(ctx context.Context, options Options, layout layout) (*db, error) {
	if err := store.CheckContext(ctx); err != nil {
		return nil, err
	}
	d := &db{layout: layout, shared: options.DB != nil, log: options.Log}
	var err error
	if d.shared {
		err = d.share(options)
	} else {
		err = d.openFile(ctx, options)
	}
	if err != nil {
		return nil, err
	}

	// The app may hold its database's write lock for any time.
	setUp := make(chan error, 1)
	go func() { setUp <- d.write(func(t *tx) error { return d.setUp(t, options.Now()) }) }()
	select {
	case err = <-setUp:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *db) setUp(t *tx, now time.Time) error {
	if !d.isIn(t.native) {
		if !d.shared {
			return fmt.Errorf("%s does not hold %s: it is another app's file, or %w", d.path, d.name, handoff.ErrDamaged)
		}
		d.create(t, now)
	}
	if err := d.check(t); err != nil {
		return explain(d.path, err)
	}
	if err := d.syncNewestCommit(t.native); err != nil {
		return fmt.Errorf("syncing %s: %w", d.path, fault.Classify(err))
	}
	return nil
}

func (d *db) Path() string { return d.path }

// checkUsable reports why nothing may be written.
func (d *db) checkUsable() error {
	if d.closed.Load() {
		return handoff.ErrClosed
	}
	if d.bolt.NoSync {
		return fmt.Errorf("%s has NoSync set, so a power cut could lose or repeat operations", d.path)
	}
	return nil
}

// readyToWrite comes before each write of the store's own, with writing held.
func (d *db) readyToWrite() error {
	if err := d.checkUsable(); err != nil {
		return err
	}
	return d.reopenIfDue()
}

// Close leaves an app's database open, and does not wait for its write lock.
func (d *db) Close() error {
	if !d.shared {
		d.writing.Lock()
		defer d.writing.Unlock()
	}
	d.replacing.Lock()
	defer d.replacing.Unlock()
	if d.closed.Swap(true) {
		return nil
	}
	if d.shared {
		return d.owner.Close()
	}
	return errors.Join(d.bolt.Close(), d.owner.Close())
}

// typed is a [store.Database] whose transactions are a T.
type typed[T store.Tx] struct {
	*db
	wrap func(*tx) T
}

func (d typed[T]) Write(fn func(T) error) error {
	return d.write(func(t *tx) error { return fn(d.wrap(t)) })
}

func (d typed[T]) Read(ctx context.Context, fn func(T) error) error {
	return d.read(ctx, func(t *tx) error { return fn(d.wrap(t)) })
}

func (d typed[T]) Borrow(native any, fn func(T) error) error {
	borrowed, _ := native.(*bbolt.Tx)
	return d.borrow(borrowed, func(t *tx) error { return fn(d.wrap(t)) })
}
