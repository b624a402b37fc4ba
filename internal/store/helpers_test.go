package store_test

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/store/bolt"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

type (
	testStore = store.Store[store.InboxTx, *batch]
	database  = store.Database[store.InboxTx]
)

// A setup describes a store, which is an inbox in bbolt. Each function may be nil.
type setup struct {
	bolt.Options
	wrap     func(database) database
	newBatch func(*batch)
	prune    func(cursor []byte) (next []byte, removed int)
}

func ownFile(t *testing.T) setup {
	path := filepath.Join(t.TempDir(), "store.db")
	return setup{Path: path, Now: time.Now, Log: slog.New(slog.DiscardHandler)}
}

func appsDB(t *testing.T, options *bbolt.Options) setup {
	s := ownFile(t)
	db, err := bbolt.Open(s.Path, 0o600, options)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	s.Path = ""
	s.DB = db
	return s
}

func (s setup) open(t *testing.T) *testStore {
	t.Helper()
	db, err := bolt.OpenInbox(t.Context(), s.Options, "test")
	testenv.Must(t, err)
	if s.wrap != nil {
		db = s.wrap(db)
	}
	options := store.Options[store.InboxTx, *batch]{BeginBatch: s.makeBatch, Retention: 24 * time.Hour, Now: s.Now, Log: s.Log}
	opened, err := store.New(t.Context(), db, options)
	testenv.Must(t, err)
	t.Cleanup(func() {
		if !errors.Is(opened.Err(), handoff.ErrClosed) {
			_ = opened.Close()
		}
	})
	return opened
}

func (s setup) makeBatch(transaction *store.Transaction[store.InboxTx]) *batch {
	b := &batch{Transaction: transaction, onFlush: func() {}, onApply: func() {}, prune: s.prune}
	if s.newBatch != nil {
		s.newBatch(b)
	}
	return b
}

// A batch does what its test sets it to.
type batch struct {
	*store.Transaction[store.InboxTx]
	onFlush, onApply func()
	prune            func(cursor []byte) (next []byte, removed int)
}

func (b *batch) Flush() { b.onFlush() }

func (b *batch) Apply() { b.onApply() }

func (b *batch) Prune(cursor []byte, _ int, _ uint64) (next []byte, removed int) {
	if b.prune == nil {
		return nil, 0
	}
	return b.prune(cursor)
}

// charge makes the transaction seem that much larger, without the cost of writing it.
func (b *batch) charge(bytes int) { b.Tx = charged{b.Tx, bytes} }

type charged struct {
	store.InboxTx
	bytes int
}

func (c charged) Usage() store.Usage {
	usage := c.InboxTx.Usage()
	usage.Bytes += c.bytes
	return usage
}

// put makes a write that [isStored] can find.
func (b *batch) put(key string) { b.Tx.PutVersion(key, 1) }

func putting(key string) func(*batch) error {
	return func(b *batch) error {
		b.put(key)
		return nil
	}
}

func isStored(t *testing.T, s *testStore, key string) (found bool) {
	t.Helper()
	err := s.Read(t.Context(), func(tx store.InboxTx) error {
		found = tx.Version(key) != 0
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	return found
}

// wantStored checks, for each key, whether it has been committed.
func wantStored(t *testing.T, s *testStore, want map[string]bool) {
	t.Helper()
	for key, wanted := range want {
		if isStored(t, s, key) != wanted {
			t.Errorf("whether %q is stored is %v", key, !wanted)
		}
	}
}

// putValue writes to one of the app's buckets, which takes a value of any size.
func (b *batch) putValue(value []byte) error {
	bucket, err := b.Tx.CreateBucket("values")
	if err != nil {
		return err
	}
	return bucket.Put([]byte("key"), value)
}

// A call is a job, and the method that submits it.
type call struct {
	submit func(context.Context, func(*batch) error) error
	fn     func(*batch) error
}

// queued has all the calls waiting, in order, before the first one runs. It returns their errors.
func queued(t *testing.T, s *testStore, calls ...call) []error {
	var callers sync.WaitGroup
	entered := make(chan struct{})
	release := make(chan struct{})
	callers.Go(func() {
		_ = s.WriteAlone(t.Context(), func(*batch) error {
			close(entered)
			<-release
			return errors.New("it only holds the others up")
		})
	})
	<-entered

	errs := make([]error, len(calls))
	for i, c := range calls {
		callers.Go(func() { errs[i] = c.submit(t.Context(), c.fn) })
		testenv.Eventually(t, "the job waits", func() bool { return s.Waiting() == i+1 })
	}
	close(release)
	callers.Wait()
	return errs
}
