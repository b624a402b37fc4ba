package storetest

import (
	"errors"

	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// This file has the rules for transactions that the store and the app share.

// appUpdate runs fn in a transaction of the app's, which an outcome other than nil rolls back.
func (s anyStore[T]) appUpdate(outcome error, fn func(native any)) {
	s.t.Helper()
	if s.place.AppUpdate == nil {
		s.t.Skip("the store is not in the app's database")
	}
	if err := s.place.AppUpdate(returning(outcome, fn)); !errors.Is(err, outcome) {
		s.t.Fatalf("the app's transaction gave %v; want %v", err, outcome)
	}
}

func (s anyStore[T]) borrow(native any, fn func(T)) {
	s.t.Helper()
	s.noError(s.db.Borrow(native, returning(nil, fn)))
}

func (s anyStore[T]) appsValueIs(want string) func(T) {
	return func(tx T) { equal(s.t, "the app's value", s.place.AppGet(tx.Native()), want) }
}

func (s anyStore[T]) BorrowedWritesAreCommittedWithTheApps() {
	s.appUpdate(nil, func(native any) {
		s.noError(s.place.AppPut(native, "kept"))
		s.borrow(native, s.adding("a"))
		s.borrow(native, s.holding("a"))
		s.borrow(native, s.adding("b"))
		s.borrow(native, s.appsValueIs("kept"))
		s.noError(s.db.Read(s.t.Context(), returning(nil, s.lacking("a"))))
	})
	s.checkStored(s.holding("a", "b"))
	s.checkStored(s.appsValueIs("kept"))
}

func (s anyStore[T]) BorrowedWritesAreRolledBackWithTheApps() {
	s.appUpdate(errRollBack, func(native any) {
		s.noError(s.place.AppPut(native, "undone"))
		s.borrow(native, s.adding("a"))
	})
	s.checkStored(s.lacking("a"))
	s.checkStored(s.appsValueIs(""))
}

func (s anyStore[T]) BorrowReturnsTheFunctionsErrorAndLeavesTheTransactionOpen() {
	s.appUpdate(nil, func(native any) {
		if err := s.db.Borrow(native, func(T) error { return errRollBack }); !errors.Is(err, errRollBack) {
			s.t.Errorf("got %v", err)
		}
		s.noError(s.place.AppPut(native, "kept"))
	})
	s.checkStored(s.appsValueIs("kept"))
}

func (s anyStore[T]) AnAbortedBorrowIsAFailure() {
	cause := errors.New("cannot go on")
	var err error
	s.appUpdate(errRollBack, func(native any) {
		err = s.db.Borrow(native, func(T) error { panic(store.Aborted{Err: cause}) })
	})
	s.wantFailure(err, cause)
}

func (s anyStore[T]) BorrowFailsAfterClose() {
	closed := s.db
	s.close()
	s.appUpdate(nil, func(native any) {
		if closed.Borrow(native, returning(nil, s.adding("a"))) == nil {
			s.t.Error("Borrow succeeded")
		}
	})
	s.reopen()
	s.read(s.lacking("a"))
}

func (s anyStore[T]) BorrowRefusesWhatIsNoTransaction() {
	for _, native := range []any{nil, "a string"} {
		err := s.db.Borrow(native, returning(nil, func(T) { s.t.Error("the function ran") }))
		if _, failed := errors.AsType[*store.Failure](err); failed || err == nil {
			s.t.Errorf("for %#v, got %v; want an error that is no *Failure", native, err)
		}
	}
}

func (s anyStore[T]) AWriteThroughNativeAloneIsCommitted() {
	s.write(func(tx T) { s.noError(s.place.AppPut(tx.Native(), "kept")) })
	s.checkStored(s.appsValueIs("kept"))
}

func (s anyStore[T]) AWriteThroughNativeIsRolledBackWithTheRest() {
	err := s.db.Write(func(tx T) error {
		s.adding("a")(tx)
		s.noError(s.place.AppPut(tx.Native(), "undone"))
		return errRollBack
	})
	testenv.WantError(s.t, err, errRollBack, "")
	s.checkStored(s.lacking("a"))
	s.checkStored(s.appsValueIs(""))
}

// This is what happens when a sender's OnResult enqueues.
func (s anyStore[T]) ATransactionAndItsNativeSeeEachOthersWrites() {
	s.writeAndCheck(
		func(tx T) {
			s.lacking("inner")(tx)
			s.adding("before")(tx)

			native := tx.Native()
			s.borrow(native, s.holding("before"))
			s.borrow(native, s.adding("inner"))

			s.holding("inner")(tx)
			s.adding("after")(tx)
		},
		s.holding("before", "inner", "after"))
}
