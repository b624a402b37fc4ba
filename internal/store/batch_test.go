package store_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// A journal lists what has happened to a store's batches, in order.
type journal struct {
	mu     sync.Mutex
	events []string
}

func (j *journal) add(event string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, event)
}

// take returns the events, and forgets them.
func (j *journal) take() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	events := j.events
	j.events = nil
	return events
}

func (j *journal) want(t *testing.T, want ...string) {
	t.Helper()
	if got := j.take(); !slices.Equal(got, want) {
		t.Fatalf("got %q; want %q", got, want)
	}
}

// job returns a job that ends with err.
func (j *journal) job(name string, err error) func(*batch) error {
	return func(b *batch) error {
		j.add(name)
		b.put(name)
		return err
	}
}

// openWithJournal returns a store whose batches and commits are listed.
func openWithJournal(t *testing.T, s setup) (*testStore, *journal) {
	j := new(journal)
	s.wrap = func(db database) database { return listedCommits{db, j} }
	s.newBatch = func(b *batch) {
		j.add("BeginBatch")
		b.onFlush = func() {
			j.add("Flush")
			b.put("flushed")
		}
		b.onApply = func() {
			time.Sleep(10 * time.Millisecond) // so that what does not wait for Apply gets ahead of it
			j.add("Apply")
		}
	}
	return s.open(t), j
}

type listedCommits struct {
	database
	journal *journal
}

func (l listedCommits) Write(fn func(store.InboxTx) error) error {
	err := l.database.Write(fn)
	if err == nil {
		l.journal.add("commit")
	}
	return err
}

func TestABatchsLifeRunsForwards(t *testing.T) {
	s, j := openWithJournal(t, ownFile(t))
	writeAndReturn := func(ctx context.Context, fn func(*batch) error) error {
		defer j.add("return")
		return s.Write(ctx, fn)
	}
	want := []string{"BeginBatch", "first", "second", "Flush", "commit", "Apply", "return", "return"}
	// A loaded machine can use up a transaction's time, so it gets more than one try.
	var got []string
	testenv.Eventually(t, "two jobs share a batch", func() bool {
		errs := queued(t, s, call{writeAndReturn, j.job("first", nil)}, call{writeAndReturn, j.job("second", nil)})
		testenv.Must(t, errors.Join(errs...))
		got = j.take()[1:] // without the batch that held them up
		return slices.Index(got, "second") == slices.Index(got, "first")+1
	})
	if !slices.Equal(got, want) {
		t.Fatalf("got %q; want %q", got, want)
	}
	wantStored(t, s, map[string]bool{"flushed": true})
}

func TestABatchIsAppliedBeforeTheNextBegins(t *testing.T) {
	s, j := openWithJournal(t, ownFile(t))
	errs := queued(t, s, call{s.WriteAlone, j.job("first", nil)}, call{s.WriteAlone, j.job("second", nil)})
	testenv.Must(t, errors.Join(errs...))
	j.want(t,
		"BeginBatch", // which held the others up
		"BeginBatch", "first", "Flush", "commit", "Apply",
		"BeginBatch", "second", "Flush", "commit", "Apply")
}

func TestABatchThatIsRolledBackIsNotApplied(t *testing.T) {
	s, j := openWithJournal(t, ownFile(t))
	errNo := errors.New("no")
	testenv.WantError(t, s.WriteAlone(t.Context(), j.job("job", errNo)), errNo, "")
	j.want(t, "BeginBatch", "job")
}

func TestABatchThatIsAbortedIsNotApplied(t *testing.T) {
	s, j := openWithJournal(t, ownFile(t))
	err := s.Write(t.Context(), func(*batch) error { panic(store.Aborted{Err: handoff.ErrDamaged}) })
	testenv.WantError(t, err, handoff.ErrStopped, "")
	j.want(t, "BeginBatch")
}

func TestABorrowedBatchIsFlushedAndNeverApplied(t *testing.T) {
	setup := appsDB(t, nil)
	s, j := openWithJournal(t, setup)
	testenv.Must(t, setup.DB.Update(func(native *bbolt.Tx) error {
		return s.Borrow(native, func(b *batch) error {
			if !b.Borrowed {
				t.Error("the transaction is not marked as borrowed")
			}
			return j.job("job", nil)(b)
		})
	}))
	j.want(t, "BeginBatch", "job", "Flush")
	wantStored(t, s, map[string]bool{"job": true, "flushed": true})
}

func TestABorrowedBatchThatFailsIsNotFlushed(t *testing.T) {
	setup := appsDB(t, nil)
	s, j := openWithJournal(t, setup)
	errNo := errors.New("no")
	err := setup.DB.Update(func(native *bbolt.Tx) error { return s.Borrow(native, j.job("job", errNo)) })
	testenv.WantError(t, err, errNo, "")
	j.want(t, "BeginBatch", "job")
}
