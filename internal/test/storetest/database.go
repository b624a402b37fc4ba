package storetest

import (
	"context"
	"errors"
	"math"
	"os"
	"sync"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// This file has the rules for transactions, and for the life of a database.

// patience is far beyond what a loaded machine needs, so reaching it means waiting for ever.
const patience = time.Minute

// holding returns a check that the store has each of the IDs.
func (s anyStore[T]) holding(ids ...string) func(T) {
	return func(tx T) {
		for _, id := range ids {
			equal(s.t, "the presence of "+id, s.has(tx, id), true)
		}
	}
}

// lacking returns a check that the store does not have the ID.
func (s anyStore[T]) lacking(id string) func(T) {
	return func(tx T) { equal(s.t, "the presence of "+id, s.has(tx, id), false) }
}

// adding returns a change that adds the IDs.
func (s anyStore[T]) adding(ids ...string) func(T) {
	return func(tx T) {
		for _, id := range ids {
			s.add(tx, id, []byte{0xf6})
		}
	}
}

// wantFailure takes only a *Failure that is not wrapped, since a Store does not unwrap.
func (s anyStore[T]) wantFailure(err, cause error) {
	s.t.Helper()
	failure, failed := err.(*store.Failure) //nolint:errorlint // as above
	if !failed || !errors.Is(failure, cause) || failure.Uncertain {
		s.t.Fatalf("got %#v; want a *Failure that is certain, caused by %q", err, cause)
	}
}

func (s anyStore[T]) PathNamesTheFile() {
	_, err := os.Stat(s.db.Path())
	testenv.Must(s.t, err)
}

func (s anyStore[T]) AWriteIsSeenAtOnceAndSurvivesARestart() {
	s.checkStored(s.lacking("a"))
	s.writeAndCheck(s.adding("a"), s.holding("a"))
}

func (s anyStore[T]) AnErrorRollsAWriteBackAndWorkGoesOn() {
	s.write(s.adding("before"))
	s.writeAndRollBack(func(tx T) {
		s.add(tx, "undone", noise(100_000))
		tx.PutClock(store.Clock{Age: 99})
	})
	s.write(s.adding("after"))

	s.checkStored(s.holding("before", "after"))
	s.checkStored(s.lacking("undone"))
	s.read(func(tx T) { equal(s.t, "the age", tx.Clock().Age, 0) })
}

func (s anyStore[T]) TheFunctionRunsOnceAndItsErrorComesBackAsItIs() {
	calls := 0
	failing := returning(errRollBack, func(T) { calls++ })
	for _, err := range []error{s.db.Write(failing), s.db.Read(s.t.Context(), failing)} {
		if err != errRollBack { //nolint:errorlint // it must not be wrapped
			s.t.Errorf("got %#v", err)
		}
	}
	equal(s.t, "the number of calls", calls, 2)
}

func (s anyStore[T]) AReadNeitherWaitsForAWriteNorSeesIt() {
	s.write(s.adding("committed"))
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	s.write(func(tx T) {
		s.add(tx, "uncommitted", noise(100_000))
		tx.Native() // so that nothing is left only in the transaction's memory
		s.noError(s.db.Read(ctx, returning(nil, s.holding("committed"))))
		s.noError(s.db.Read(ctx, returning(nil, s.lacking("uncommitted"))))
	})
}

func (s anyStore[T]) AReadKeepsItsSnapshot() {
	s.write(s.adding("earlier"))
	written := make(chan struct{})
	s.read(func(tx T) {
		s.holding("earlier")(tx)
		go func() {
			defer close(written)
			s.noError(s.db.Write(returning(nil, s.adding("later"))))
		}()
		select {
		case <-written:
		case <-time.After(time.Second): // a commit may wait for readers
		}
		s.lacking("later")(tx)
	})
	<-written
	s.read(s.holding("later"))
}

func (s anyStore[T]) AnAbortedWriteIsAFailureAndIsNotCommitted() {
	cause := errors.New("cannot go on")
	err := s.db.Write(func(tx T) error {
		s.adding("undone")(tx)
		panic(store.Aborted{Err: cause})
	})
	s.wantFailure(err, cause)
	s.reopen()
	s.read(s.lacking("undone"))
}

func (s anyStore[T]) AnAbortedReadIsAFailure() {
	cause := errors.New("cannot go on")
	err := s.db.Read(s.t.Context(), func(T) error { panic(store.Aborted{Err: cause}) })
	s.wantFailure(err, cause)
}

func (s anyStore[T]) TransactionsFailAfterClose() {
	closed := s.db
	s.close()
	mustNotRun := returning(nil, func(T) { s.t.Error("a function ran on a closed database") })
	if closed.Write(mustNotRun) == nil {
		s.t.Error("Write succeeded")
	}
	if closed.Read(s.t.Context(), mustNotRun) == nil {
		s.t.Error("Read succeeded")
	}
}

func (s anyStore[T]) ASecondOpenIsRefusedUntilClose() {
	for range 2 { // a refusal must not let go of the first one's lock
		_, err := s.open(0)
		testenv.WantError(s.t, err, handoff.ErrInUse, "")
	}
	s.write(s.adding("a"))
	s.close()

	var err error
	s.db, err = s.open(0)
	testenv.Must(s.t, err)
	s.read(s.holding("a"))
}

func (s anyStore[T]) AnOpenThatWaitsIsNoticedAndSucceedsAfterClose() {
	equal(s.t, "IsWanted before anyone waits", s.db.IsWanted(), false)
	if !s.place.OpenCanWait {
		return
	}
	var next store.Database[T]
	opened := make(chan error, 1)
	go func() {
		var err error
		next, err = s.open(patience)
		opened <- err
	}()
	testenv.Eventually(s.t, "the store is wanted", s.db.IsWanted)
	s.write(s.adding("a"))
	s.close()

	testenv.Must(s.t, <-opened)
	s.db = next
	s.read(s.holding("a"))
	equal(s.t, "IsWanted once the wait is over", s.db.IsWanted(), false)
}

func (s anyStore[T]) AnOpenThatHasGivenUpDoesNotWantTheStore() {
	_, err := s.open(20 * time.Millisecond)
	testenv.WantError(s.t, err, handoff.ErrInUse, "")
	equal(s.t, "IsWanted", s.db.IsWanted(), false)
}

func (s anyStore[T]) ReleaseMemoryDisturbsNoTransaction() {
	ids := numberedIDs(300)
	s.write(s.adding(ids...))
	s.read(func(tx T) {
		s.db.ReleaseMemory()
		s.holding(ids...)(tx)
	})
	s.write(func(tx T) {
		s.adding("before")(tx)
		s.db.ReleaseMemory()
		s.adding("after")(tx)
	})
	s.checkStored(s.holding(append(ids, "before", "after")...))
}

func (s anyStore[T]) UsageCountsWhatThisTransactionHasWritten() {
	const size = 200_000
	s.write(s.adding("earlier"))
	s.write(func(tx T) {
		s.holding("earlier")(tx)
		equal(s.t, "the usage after a read", tx.Usage(), store.Usage{})

		s.add(tx, "a", noise(size))
		s.add(tx, "b", noise(size))
		usage := tx.Usage()
		equal(s.t, "Added", usage.Added, 2)
		if usage.Bytes < size || usage.Bytes > 10*size {
			s.t.Errorf("Bytes is %d; want roughly %d", usage.Bytes, 2*size)
		}
	})
}

func (s anyStore[T]) ANewStoreHasANewClock() {
	s.checkStored(func(tx T) {
		clock := tx.Clock()
		equal(s.t, "the clock", clock, store.NewClock(time.UnixMilli(clock.Latest)))
		if clock.Latest <= 0 {
			s.t.Errorf("the latest date is %d", clock.Latest)
		}
	})
}

func (s anyStore[T]) AClockComesBackAsItWas() {
	for _, want := range []store.Clock{
		{Age: 1, Latest: 2, Swept: 3, Cursor: []byte("a\x00\xff")},
		{Age: math.MaxInt64, Latest: math.MaxInt64, Swept: math.MaxInt64, Cursor: noise(1000)},
		{Latest: -1}, // a date before 1970
	} {
		s.writeAndCheck(
			func(tx T) { tx.PutClock(want) },
			func(tx T) { equal(s.t, "the clock", tx.Clock(), want) })
	}
}

func (s anyStore[T]) AClockSharesNoMemory() {
	s.writeAndCheck(
		func(tx T) {
			tx.PutClock(store.Clock{Cursor: []byte("cursor")})
			clear(tx.Clock().Cursor)
		},
		func(tx T) { equal(s.t, "the cursor", string(tx.Clock().Cursor), "cursor") })
}

func (s anyStore[T]) VerifyPassesASoundStore() {
	ids := numberedIDs(300)
	s.write(s.adding(ids...))
	testenv.Must(s.t, s.db.Verify(s.t.Context()))
	s.read(func(tx T) { tx.Verify() })
	s.write(func(tx T) {
		s.adding("before")(tx)
		tx.Verify()
		s.adding("after")(tx)
	})
	s.checkStored(s.holding(append(ids, "before", "after")...))
}

func (s anyStore[T]) VerifyWithAnEndedContextIsNoFailure() {
	ctx, cancel := context.WithCancel(s.t.Context())
	cancel()
	err := s.db.Verify(ctx)
	if _, failed := errors.AsType[*store.Failure](err); failed {
		s.t.Fatal(err)
	}
	s.writeAndCheck(s.adding("a"), s.holding("a"))
}

func (s anyStore[T]) CompactAndVerifyKeepWhatIsWrittenMeanwhile() {
	ids := numberedIDs(20)
	var chores sync.WaitGroup
	defer chores.Wait()
	for _, id := range ids {
		chores.Go(func() { s.noError(s.db.Compact()) })
		chores.Go(func() { s.noError(s.db.Verify(s.t.Context())) })
		s.write(s.adding(id))
		chores.Wait()
	}
	s.checkStored(s.holding(ids...))
}
