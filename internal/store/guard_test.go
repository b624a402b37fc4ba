package store_test

import (
	"bytes"
	"os"
	"runtime"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// A runner runs the app's code in a transaction, and returns its panic and the transaction's error.
type runner func(t *testing.T, s *testStore, appsCode func()) (*callback.Panic, error)

func callInAWrite(t *testing.T, s *testStore, appsCode func()) (panicked *callback.Panic, err error) {
	err = s.Write(t.Context(), func(b *batch) error {
		panicked = store.CallIsolated(b.Tx, appsCode)
		b.put("after the call")
		return nil
	})
	return panicked, err
}

func callInARead(t *testing.T, s *testStore, appsCode func()) (panicked *callback.Panic, err error) {
	err = s.Read(t.Context(), func(tx store.InboxTx) error {
		panicked = store.Call(tx, appsCode)
		return nil
	})
	return panicked, err
}

var runners = map[string]runner{"in a write": callInAWrite, "in a read": callInARead}

func TestAPanicOnASoundFileIsTheAppsOwn(t *testing.T) {
	for name, run := range runners {
		t.Run(name, func(t *testing.T) {
			s := ownFile(t).open(t)
			panicked, err := run(t, s, func() { panic("a bug") })
			testenv.Must(t, err)
			if panicked == nil || panicked.Value != "a bug" {
				t.Fatalf("the panic is %v", panicked)
			}
			testenv.Must(t, s.Write(t.Context(), putting("later")))
		})
	}
}

// damageAPage spoils the header of a page that nothing but a check of the whole file reads.
func damageAPage(t *testing.T, s *testStore) {
	// At this size the value has a page to itself.
	value := bytes.Repeat([]byte("needle"), testenv.PageSize/12)
	testenv.Must(t, s.Write(t.Context(), func(b *batch) error { return b.putValue(value) }))
	data, err := os.ReadFile(s.Path())
	testenv.Must(t, err)
	page := bytes.Index(data, value) / testenv.PageSize

	file, err := os.OpenFile(s.Path(), os.O_WRONLY, 0)
	testenv.Must(t, err)
	defer file.Close()
	_, err = file.WriteAt(make([]byte, 16), int64(page*testenv.PageSize))
	testenv.Must(t, err)
}

func TestAPanicOnADamagedFileStopsTheStore(t *testing.T) {
	for name, run := range runners {
		t.Run(name, func(t *testing.T) {
			s := ownFile(t).open(t)
			damageAPage(t, s)
			_, err := run(t, s, func() {})
			testenv.Must(t, err) // so it is the panic that brings the damage to light

			panicked, err := run(t, s, func() { panic("not the app's fault") })
			testenv.WantError(t, err, handoff.ErrDamaged, "store.db")
			if panicked != nil {
				t.Errorf("the app was blamed for %v", panicked)
			}
			testenv.WantError(t, s.Err(), handoff.ErrDamaged, "store.db")
			testenv.WantError(t, s.Write(t.Context(), putting("later")), handoff.ErrStopped, "store.db")
		})
	}
}

func TestAnAbortPassesThroughTheAppsCode(t *testing.T) {
	for name, run := range runners {
		t.Run(name, func(t *testing.T) {
			s := ownFile(t).open(t)
			_, err := run(t, s, func() { panic(store.Aborted{Err: handoff.ErrDamaged}) })
			testenv.WantError(t, err, handoff.ErrDamaged, "")
			testenv.WantError(t, s.Err(), handoff.ErrStopped, "")
		})
	}
}

func TestAGoexitInTheAppsCodeEndsOnlyItsOwnCall(t *testing.T) {
	s := ownFile(t).open(t)
	panicked, err := callInAWrite(t, s, runtime.Goexit)
	testenv.Must(t, err)
	if panicked == nil || !panicked.Goexit {
		t.Fatalf("the panic is %v", panicked)
	}
	wantStored(t, s, map[string]bool{"after the call": true})
}
