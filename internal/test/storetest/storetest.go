// Package storetest states the contract of [store.Database], as tests that any
// implementation must pass. An implementation's own test calls [Run].
//
// Each exported method of these types is one test, named for the rule that it checks:
//
//   - anyStore has the rules for both sorts of store: database.go and borrow.go.
//   - scanner has those for the scans of both: scans.go.
//   - inbox: records.go, marks.go, savepoints.go and buckets.go.
//   - outbox: queue.go, ledger.go and state.go.
//
// The tests cannot damage a file or cut the power, so an implementation must show by
// itself that it syncs, and that it finds damage.
package storetest

import (
	"reflect"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/store"
)

// A Place is somewhere to keep one store, such as a folder. A test uses either
// OpenInbox or OpenOutbox, and may call it many times.
type Place struct {
	// These open the store, and create it if need be. If OpenCanWait is true, they wait
	// that long for one that is in use.
	OpenInbox   func(wait time.Duration) (store.Database[store.InboxTx], error)
	OpenOutbox  func(wait time.Duration) (store.Database[store.OutboxTx], error)
	OpenCanWait bool

	// These keep a value of the app's own, through a transaction of the type that
	// [store.Tx.Native] returns. AppGet returns "" if there is none.
	AppPut func(native any, value string) error
	AppGet func(native any) string

	// AppUpdate runs fn in a write transaction of the app's, and commits unless fn
	// returns an error. It is nil unless the store is in the app's database.
	AppUpdate func(fn func(native any) error) error

	// AppRestart closes the app's database and opens it again, while the store is
	// closed. It is nil unless the store is in the app's database.
	AppRestart func()
}

// Run checks the whole contract. newPlace returns an empty Place for each test.
func Run(t *testing.T, newPlace func(*testing.T) Place) {
	newInbox := func(t *testing.T) inbox {
		place := newPlace(t)
		return inbox{newFixture(t, place, place.OpenInbox)}
	}
	newOutbox := func(t *testing.T) outbox {
		place := newPlace(t)
		return outbox{newFixture(t, place, place.OpenOutbox)}
	}
	t.Run("inbox", func(t *testing.T) {
		runMethods(t, func(t *testing.T) anyStore[store.InboxTx] {
			return anyStore[store.InboxTx]{newInbox(t).fixture, addRecord, hasRecord}
		})
		runMethods(t, func(t *testing.T) scanner[store.InboxTx] { return newInbox(t).scanner() })
		runMethods(t, newInbox)
	})
	t.Run("outbox", func(t *testing.T) {
		runMethods(t, func(t *testing.T) anyStore[store.OutboxTx] {
			return anyStore[store.OutboxTx]{newOutbox(t).fixture, addEntry, hasEntry}
		})
		runMethods(t, func(t *testing.T) scanner[store.OutboxTx] { return newOutbox(t).scanner() })
		runMethods(t, newOutbox)
	})
}

// runMethods runs each exported method of S as a subtest, on a value of its own.
func runMethods[S any](t *testing.T, newSubject func(*testing.T) S) {
	for method := range reflect.TypeFor[S]().Methods() {
		t.Run(method.Name, func(t *testing.T) {
			reflect.ValueOf(newSubject(t)).Method(method.Index).Call(nil)
		})
	}
}

// anyStore is an inbox or an outbox, with the least that is needed to change it.
type anyStore[T store.Tx] struct {
	*fixture[T]
	add func(tx T, id string, content []byte) // a record or an operation, with a new key
	has func(tx T, id string) bool
}

type inbox struct{ *fixture[store.InboxTx] }

type outbox struct{ *fixture[store.OutboxTx] }
