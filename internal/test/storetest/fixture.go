package storetest

import (
	"errors"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

var errRollBack = errors.New("roll back")

// A fixture is one test's store.
//
// A transaction's function may run on another goroutine, so it must not call t.Fatal.
type fixture[T store.Tx] struct {
	t     *testing.T
	place Place
	open  func(wait time.Duration) (store.Database[T], error)
	db    store.Database[T] // nil while it is closed
}

func newFixture[T store.Tx](t *testing.T, place Place, open func(wait time.Duration) (store.Database[T], error)) *fixture[T] {
	f := &fixture[T]{t: t, place: place, open: open}
	f.reopen()
	t.Cleanup(f.close)
	return f
}

func (f *fixture[T]) close() {
	f.t.Helper()
	if f.db == nil {
		return
	}
	err := f.db.Close()
	f.db = nil
	testenv.Must(f.t, err)
}

// reopen is what a restart of the app does to the store.
func (f *fixture[T]) reopen() {
	f.t.Helper()
	f.close()
	if f.place.AppRestart != nil {
		f.place.AppRestart()
	}
	db, err := f.open(0)
	testenv.Must(f.t, err)
	f.db = db
}

// returning makes fn a transaction's function, which ends with err.
func returning[T any](err error, fn func(T)) func(T) error {
	return func(tx T) error {
		fn(tx)
		return err
	}
}

func (f *fixture[T]) write(fn func(T)) {
	f.t.Helper()
	testenv.Must(f.t, f.db.Write(returning(nil, fn)))
}

// writeAndRollBack runs fn in a write transaction that fails.
func (f *fixture[T]) writeAndRollBack(fn func(T)) {
	f.t.Helper()
	testenv.WantError(f.t, f.db.Write(returning(errRollBack, fn)), errRollBack, "")
}

func (f *fixture[T]) read(fn func(T)) {
	f.t.Helper()
	testenv.Must(f.t, f.db.Read(f.t.Context(), returning(nil, fn)))
}

// checkStored runs check in a read, in a write, and after a restart.
func (f *fixture[T]) checkStored(check func(T)) {
	f.t.Helper()
	f.read(check)
	f.write(check)
	f.reopen()
	f.read(check)
}

// writeAndCheck runs check in the transaction that makes the change, and then as checkStored does.
func (f *fixture[T]) writeAndCheck(change, check func(T)) {
	f.t.Helper()
	f.write(func(tx T) {
		change(tx)
		check(tx)
	})
	f.checkStored(check)
}

// noError is testenv.Must for any goroutine.
func (f *fixture[T]) noError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Error(err)
	}
}
