package bolt_test

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/store/bolt"
	"github.com/localhandoff/handoff/internal/test/storetest"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

func TestTheContractInAFileOfItsOwn(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Place {
		return placeAt(t, &bolt.Options{Path: filepath.Join(t.TempDir(), "store.db")})
	})
}

func TestTheContractInAnAppsDatabase(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Place {
		path := filepath.Join(t.TempDir(), "app.db")
		options := &bolt.Options{DB: openAppsDatabase(t, path)}
		t.Cleanup(func() { testenv.Must(t, options.DB.Close()) })

		place := placeAt(t, options)
		place.AppUpdate = func(fn func(any) error) error {
			return options.DB.Update(func(native *bbolt.Tx) error { return fn(native) })
		}
		place.AppRestart = func() {
			testenv.Must(t, options.DB.Close())
			options.DB = openAppsDatabase(t, path)
		}
		return place
	})
}

func openAppsDatabase(t *testing.T, path string) *bbolt.DB {
	db, err := bbolt.Open(path, 0o600, nil)
	testenv.Must(t, err)
	return db
}

// placeAt opens stores with the options as they are at the time.
func placeAt(t *testing.T, options *bolt.Options) storetest.Place {
	options.Now = time.Now
	options.Log = slog.New(slog.DiscardHandler)
	withWait := func(wait time.Duration) bolt.Options {
		changed := *options
		changed.Wait = wait
		return changed
	}
	return storetest.Place{
		OpenInbox: func(wait time.Duration) (store.Database[store.InboxTx], error) {
			return bolt.OpenInbox(t.Context(), withWait(wait), "receiver")
		},
		OpenOutbox: func(wait time.Duration) (store.Database[store.OutboxTx], error) {
			return bolt.OpenOutbox(t.Context(), withWait(wait), "sender", "receiver")
		},
		OpenCanWait: options.DB == nil,
		AppPut:      appPut,
		AppGet:      appGet,
	}
}

// appsName is that of the app's bucket, and of the one key in it.
var appsName = []byte("app")

func appPut(native any, value string) error {
	bucket, err := native.(*bbolt.Tx).CreateBucketIfNotExists(appsName)
	if err != nil {
		return err
	}
	return bucket.Put(appsName, []byte(value))
}

func appGet(native any) string {
	bucket := native.(*bbolt.Tx).Bucket(appsName)
	if bucket == nil {
		return ""
	}
	return string(bucket.Get(appsName))
}
