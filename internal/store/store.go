// Package store keeps an inbox or an outbox in bbolt. It opens the file safely,
// commits in groups, checksums the library's rows, and counts their age.
//
// Code that runs in a transaction reports damage by panicking, as bbolt does.
// The store turns such a panic into an error that names the file, and stops.
package store

import (
	"cmp"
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
	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/wait"
)

// Prefix starts the name of every bucket that belongs to the library.
const Prefix = "handoff:"

// Retention periods: the default, and the least that the protocol allows.
const (
	defaultRetention = 30 * day
	minRetention     = day
)

// A TableID names a table of a store.
type TableID int

// Every store has Meta, for a few small rows, and [Tx.Ledger]. The tables in
// [Options.Tables] count from FirstTable.
const (
	Meta TableID = iota
	ledger
	FirstTable
)

// format is the version of the layout of inboxes and outboxes, which
// docs/storage.md describes. Every format must keep this one row as it is.
const format = 1

var formatKey = []byte("format")

// Options describe a store.
type Options struct {
	Path string        // the store's own file, or
	DB   *bbolt.DB     // the app's database
	Wait time.Duration // for another process to let go of the file

	Name   string   // such as "inbox:APP"; the buckets are Prefix + Name + ":" + table
	Tables []string // besides those that every store has

	Retention time.Duration // 0 for the default
	Now       func() time.Time
	Log       *slog.Logger

	// Init adds the first rows to a new store. It may be nil.
	Init func(*Tx)
	// Reload is a job that has the store's user look at its rows again, because
	// the functions given to [Tx.Finally] in a borrowed transaction may have been
	// skipped. It may be nil.
	Reload func(*Tx) error
	// Prune does one small step of a sweep: starting at the key from, it removes
	// what is no longer needed and has an age below cutoff. It returns the key
	// at which to go on, or nil at the end.
	Prune func(tx *Tx, from []byte, cutoff uint64) (next []byte)
}

// A Store is an open inbox or outbox.
type Store struct {
	Options
	buckets [][]byte  // by TableID
	owner   io.Closer // keeps other Opens out

	swap sync.RWMutex // held by readers; shrinking replaces db
	db   *bbolt.DB

	identity   fs.FileInfo // of the file that db has open
	lastCommit int         // bbolt's number for the store's own last commit to that file

	// For the store's own file:
	file      *os.File // bbolt's descriptor
	reopenDue bool     // the committer has closed db, and the disk was too full to open it again
	written   int64    // how far the file is known to have blocks on the disk

	queue   queue
	txBytes atomic.Int64 // in the transaction in hand
	commits atomic.Uint64
	added   atomic.Uint64 // rows in the ledger, since Open
	clock   clock

	stopOnce sync.Once
	stopped  chan struct{}
	err      error // set before stopped is closed

	endChores context.CancelFunc
	choresDue wait.Signal
	chores    sync.WaitGroup
}

// Open opens the store, and creates it if it does not exist. All that it holds
// is synced when Open returns. Call [Store.Start] to begin pruning.
func Open(ctx context.Context, o Options) (_ *Store, err error) {
	if o.Retention = cmp.Or(o.Retention, defaultRetention); o.Retention < minRetention {
		return nil, fmt.Errorf("a retention of %v is below the least allowed, %v", o.Retention, minRetention)
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	o.Log = callback.Logger(o.Log)
	s := &Store{Options: o, stopped: make(chan struct{}), choresDue: wait.NewSignal(), endChores: func() {}}
	for _, table := range append([]string{"meta", "ledger"}, o.Tables...) {
		s.buckets = append(s.buckets, []byte(Prefix+o.Name+":"+table))
	}
	if o.DB != nil {
		err = s.share()
	} else {
		err = s.openFile(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.queue.start(s)
	if err := s.load(ctx); err != nil {
		return nil, errors.Join(err, s.Abort())
	}
	return s, nil
}

func (s *Store) checkSyncs() error {
	if s.db.NoSync {
		return fmt.Errorf("%s has NoSync set, so a power cut could lose or repeat operations", s.Path)
	}
	return nil
}

func (s *Store) load(ctx context.Context) error {
	return s.Alone(ctx, func(tx *Tx) error {
		found := 0
		for _, name := range s.buckets {
			if tx.Bolt.Bucket(name) != nil {
				found++
			}
		}
		switch {
		case found == 0 && s.DB == nil:
			return fmt.Errorf("%s does not hold %s: it is another app's file, or %w", s.Path, s.Name, handoff.ErrDamaged)
		case found == 0:
			s.create(tx)
		}
		if err := checkFormat(tx.Rows(Meta)); err != nil {
			return explain(s.Path, err)
		}
		for id := range s.buckets {
			tx.Rows(TableID(id)).ScanUnchecked(nil, func(_, _ []byte) bool { return false })
		}
		tx.Rows(ledger).Need([]byte(lastBlock))
		s.clock.load(tx)
		if err := s.syncNewestCommit(tx.Bolt); err != nil {
			return fmt.Errorf("syncing %s: %w", s.Path, files.Classify(err))
		}
		return nil
	})
}

func checkFormat(meta *Rows) error {
	if found := meta.Need(formatKey).Uint(); found != format {
		return fmt.Errorf("it has format %d and this program knows only %d, so use a newer version: %w", found, format, errors.ErrUnsupported)
	}
	return nil
}

func (s *Store) create(tx *Tx) {
	for _, name := range s.buckets {
		_, err := tx.Bolt.CreateBucket(name)
		must(err)
	}
	tx.Rows(Meta).Put(formatKey, AppendUints(nil, format))
	tx.Rows(ledger).Put([]byte(lastBlock), nil)
	clockRow{latest: s.Now().UnixMilli()}.put(tx)
	if s.Init != nil {
		s.Init(tx)
	}
}

// Borrow runs fn in a write transaction that the app will commit. It does not
// run the functions given to [Tx.Finally] if the app rolls back.
func (s *Store) Borrow(bolt *bbolt.Tx, fn func(*Tx) error) error {
	// The app holds the write lock, so the database is not being replaced.
	if bolt == nil || !bolt.Writable() || bolt.DB() != s.db {
		return fmt.Errorf("the transaction must be an open, writable one on %s; to use the app's own database, set Config.DB", s.Path)
	}
	if err := cmp.Or(s.Err(), s.checkSyncs(), s.checkPath()); err != nil {
		return err
	}
	return s.guard(func() error {
		tx := &Tx{Bolt: bolt, store: s}
		if err := fn(tx); err != nil {
			return err
		}
		tx.Flush()
		bolt.OnCommit(func() { tx.finish(true) })
		return nil
	})
}

// Stopped is closed once the store has failed or been closed.
func (s *Store) Stopped() <-chan struct{} { return s.stopped }

// Err returns why the store has stopped, or nil.
func (s *Store) Err() error {
	select {
	case <-s.stopped:
		return s.err
	default:
		return nil
	}
}

// fail stops the store, and returns the error that all later calls get.
func (s *Store) fail(cause error) error {
	s.stopOnce.Do(func() {
		s.err = fmt.Errorf("%w; %w", cause, handoff.ErrStopped)
		s.Log.Error("the store has stopped", "error", cause)
		close(s.stopped)
	})
	return s.err
}

// Close finishes the transaction in hand, and lets go of the store. An app's
// own database stays open.
func (s *Store) Close() error {
	s.endChores()
	s.chores.Wait()
	s.report(s.Do(context.Background(), s.clock.save))
	s.report(s.submit(context.Background(), between, s.shrink))
	s.queue.close()
	<-s.queue.ended
	return s.release()
}

// Abort lets go of a store that was never started. It does not wait for an app's
// database, whose write lock the app may hold for any time.
func (s *Store) Abort() error {
	s.queue.close()
	if s.DB == nil {
		<-s.queue.ended
	}
	return s.release()
}

func (s *Store) release() (err error) {
	s.stopOnce.Do(func() {
		s.err = handoff.ErrClosed
		close(s.stopped)
	})
	s.swap.Lock()
	defer s.swap.Unlock()
	if s.DB == nil {
		err = s.db.Close()
	}
	return errors.Join(err, s.owner.Close())
}
