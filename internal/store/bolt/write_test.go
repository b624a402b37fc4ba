package bolt

import (
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

func TestADatabaseThatDoesNotSyncIsRefused(t *testing.T) {
	o := appsDB(t, nil)
	s := openStore(t, o)
	o.DB.NoSync = true
	if s.write(putting("k", nil)) == nil {
		t.Error("a write was taken")
	}
	if o.DB.Update(func(native *bbolt.Tx) error { return s.db.borrow(native, putting("k", nil)) }) == nil {
		t.Error("a borrowed write was taken")
	}
	if s.rowAt("k") != nil {
		t.Error("the row was committed")
	}
}

func TestAFailedCommitStopsTheStore(t *testing.T) {
	s := openStore(t, ownFile(t))
	testenv.Must(t, s.db.file.Close()) // so that bbolt's writes fail
	testenv.WantError(t, s.write(putting("a", nil)), store.ErrUncertain, "store.db")
	<-s.Stopped()
	testenv.WantError(t, s.write(doingNothing), handoff.ErrStopped, "store.db")
	testenv.WantError(t, s.read(doingNothing), handoff.ErrStopped, "store.db")
}
