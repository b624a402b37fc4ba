package bolt

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

func ownFile(t *testing.T) Options {
	return Options{Path: filepath.Join(t.TempDir(), "store.db"), Now: time.Now, Log: slog.New(slog.DiscardHandler)}
}

func appsDB(t *testing.T, options *bbolt.Options) Options {
	return inAppsDB(t, ownFile(t), options)
}

// inAppsDB opens the file at o.Path as the app would, and has the store use that database.
func inAppsDB(t *testing.T, o Options, options *bbolt.Options) Options {
	database, err := bbolt.Open(o.Path, 0o600, options)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = database.Close() })
	o.Path = ""
	o.DB = database
	return o
}

// A testStore is an inbox under a real [store.Store], so that a test sees what a
// failure of the database means for its callers.
type testStore struct {
	*store.Store[store.InboxTx, testBatch]
	t  *testing.T
	db *db
}

// A testBatch keeps nothing in memory, and prunes nothing.
type testBatch struct {
	*store.Transaction[store.InboxTx]
}

func (testBatch) Flush() {}

func (testBatch) Apply() {}

func (testBatch) Prune([]byte, int, uint64) (next []byte, removed int) { return nil, 0 }

func openStore(t *testing.T, o Options) *testStore {
	t.Helper()
	database, err := OpenInbox(t.Context(), o, "test")
	testenv.Must(t, err)
	s, err := store.New(t.Context(), database, store.Options[store.InboxTx, testBatch]{
		BeginBatch: func(transaction *store.Transaction[store.InboxTx]) testBatch { return testBatch{transaction} },
		Retention:  24 * time.Hour,
		Now:        o.Now,
		Log:        o.Log,
	})
	testenv.Must(t, err)
	t.Cleanup(func() {
		if !errors.Is(s.Err(), handoff.ErrClosed) {
			_ = s.Close()
		}
	})
	return &testStore{Store: s, t: t, db: database.(typed[store.InboxTx]).db}
}

// openError opens a store and closes it again.
func openError(t *testing.T, o Options) error {
	database, err := OpenInbox(t.Context(), o, "test")
	if err == nil {
		testenv.Must(t, database.Close())
	}
	return err
}

func (s *testStore) write(fn func(*tx) error) error {
	return s.WriteAlone(s.t.Context(), func(b testBatch) error { return fn(b.Tx.(inboxTx).tx) })
}

func (s *testStore) read(fn func(*tx) error) error {
	return s.Read(s.t.Context(), func(t store.InboxTx) error { return fn(t.(inboxTx).tx) })
}

// testRows is the table in which tests keep rows of any content.
func testRows(t *tx) *rows { return t.rows(resourceTable) }

// putting returns a job that sets a row.
func putting(key string, value []byte) func(*tx) error {
	return func(t *tx) error {
		testRows(t).put([]byte(key), bytes.Clone(value))
		return nil
	}
}

func doingNothing(*tx) error { return nil }

func (s *testStore) mustPut(key string, value []byte) {
	s.t.Helper()
	testenv.Must(s.t, s.write(putting(key, value)))
}

// rowAt returns nil if there is no row. An empty row is not nil.
func (s *testStore) rowAt(key string) (row []byte) {
	s.t.Helper()
	testenv.Must(s.t, s.read(func(t *tx) error {
		row = bytes.Clone(testRows(t).get([]byte(key)))
		return nil
	}))
	return row
}

func mustReadFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	return data
}
