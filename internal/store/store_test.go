package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/testenv"
)

func ownFile(t *testing.T) Options {
	return Options{
		Path: filepath.Join(t.TempDir(), "store.db"), Name: "test", Tables: []string{"rows"},
		Prune: func(*Tx, []byte, uint64) []byte { return nil },
	}
}

func appsDB(t *testing.T, bolt *bbolt.Options) Options {
	o := ownFile(t)
	db, err := bbolt.Open(o.Path, 0o600, bolt)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	o.Path, o.DB = "", db
	return o
}

func openStore(t *testing.T, o Options) *Store {
	t.Helper()
	s, err := Open(t.Context(), o)
	testenv.Must(t, err)
	t.Cleanup(func() {
		if !errors.Is(s.Err(), handoff.ErrClosed) {
			_ = s.Close()
		}
	})
	return s
}

func openError(t *testing.T, o Options) error {
	s, err := Open(t.Context(), o)
	if err == nil {
		testenv.Must(t, s.Close())
	}
	return err
}

// putting returns a job that sets a row.
func putting(key string, value []byte) func(*Tx) error {
	return func(tx *Tx) error {
		tx.Rows(FirstTable).Put([]byte(key), bytes.Clone(value))
		return nil
	}
}

func rowAt(t *testing.T, s *Store, key string) (row []byte) {
	t.Helper()
	testenv.Must(t, s.View(t.Context(), func(tx *Tx) error {
		row = bytes.Clone(tx.Rows(FirstTable).Get([]byte(key)))
		return nil
	}))
	return row
}

func TestAFileOfAnyPageSizeOpensUnlessItIsCutShort(t *testing.T) {
	for _, pageSize := range []int{1 << 10, 4 << 10, 16 << 10, 64 << 10} {
		t.Run(fmt.Sprint(pageSize), func(t *testing.T) {
			o := appsDB(t, &bbolt.Options{PageSize: pageSize})
			testenv.Must(t, openError(t, o))
			var backup bytes.Buffer // has no spare room, unlike the file itself
			testenv.Must(t, o.DB.View(func(tx *bbolt.Tx) error { _, err := tx.WriteTo(&backup); return err }))
			o, whole := ownFile(t), backup.Bytes()
			for _, size := range []int{0, 100, pageSize, pageSize + 100, 2 * pageSize, 3 * pageSize, 4 * pageSize, len(whole) - 1} {
				testenv.Must(t, os.WriteFile(o.Path, whole[:size], 0o600))
				testenv.WantError(t, openError(t, o), handoff.ErrDamaged, "store.db")
				if after, _ := os.ReadFile(o.Path); !bytes.Equal(after, whole[:size]) {
					t.Fatalf("a file of %d bytes was changed", size)
				}
			}
			testenv.Must(t, os.WriteFile(o.Path, whole, 0o600))
			testenv.Must(t, openStore(t, o).Do(t.Context(), putting("k", make([]byte, 100<<10))))
		})
	}
}

func TestWhatACrashLeftOfANewFileIsReplaced(t *testing.T) {
	o := ownFile(t)
	testenv.Must(t, os.WriteFile(o.Path+newSuffix, make([]byte, 8<<10), 0o600))
	testenv.Must(t, openError(t, o))
	if _, err := os.Stat(o.Path + newSuffix); err == nil {
		t.Fatal("the temporary file is still there")
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	o := ownFile(t)
	s := openStore(t, o)
	testenv.Must(t, s.Do(t.Context(), func(tx *Tx) error {
		tx.Rows(Meta).Put(formatKey, AppendUints(nil, format+1))
		return nil
	}))
	testenv.Must(t, s.Close())
	testenv.WantError(t, openError(t, o), errors.ErrUnsupported, "newer version")
}

func TestTheWaitForALockEnds(t *testing.T) {
	t.Parallel()
	o := ownFile(t)
	s := openStore(t, o)
	testenv.WantError(t, openError(t, o), handoff.ErrInUse, "store.db")
	testenv.Must(t, s.Close())
	db, err := bbolt.Open(o.Path, 0o600, nil) // a program that does not know the library's lock
	testenv.Must(t, err)
	defer db.Close()
	testenv.WantError(t, openError(t, o), handoff.ErrInUse, "store.db")
}

func TestADatabaseThatDoesNotSyncIsRefused(t *testing.T) {
	o := appsDB(t, nil)
	s := openStore(t, o)
	o.DB.NoSync = true
	borrowed := o.DB.Update(func(bolt *bbolt.Tx) error { return s.Borrow(bolt, putting("k", nil)) })
	if s.Do(t.Context(), putting("k", nil)) == nil || borrowed == nil || rowAt(t, s, "k") != nil {
		t.Fatal("a write was taken")
	}
}

func TestAChangedByteStopsTheStore(t *testing.T) {
	for name, size := range map[string]int{"inline": 0, "apart": 2 * maxInline} {
		t.Run(name, func(t *testing.T) {
			o := ownFile(t)
			s := openStore(t, o)
			testenv.Must(t, errors.Join(s.Do(t.Context(), putting("k", append([]byte("needle"), make([]byte, size)...))), s.Close()))
			data, err := os.ReadFile(o.Path)
			testenv.Must(t, errors.Join(err, os.WriteFile(o.Path, bytes.ReplaceAll(data, []byte("needle"), []byte("noodle")), 0o600)))
			_, err = Check(t.Context(), o.Path)
			testenv.WantError(t, err, handoff.ErrDamaged, "store.db")

			s = openStore(t, o)
			testenv.WantError(t, s.View(t.Context(), func(tx *Tx) error { tx.Rows(FirstTable).Get([]byte("k")); return nil }), handoff.ErrDamaged, "store.db")
			testenv.WantError(t, s.Do(t.Context(), putting("other", nil)), handoff.ErrStopped, "store.db")
		})
	}
}

func TestASmallWriteDoesNotRewriteALargeNeighbour(t *testing.T) {
	s := openStore(t, ownFile(t))
	testenv.Must(t, s.Do(t.Context(), putting("b", make([]byte, 4<<20))))
	before := s.db.Stats().TxStats
	testenv.Must(t, errors.Join(s.Do(t.Context(), putting("a", nil)), s.Do(t.Context(), putting("c", nil))))
	after := s.db.Stats().TxStats
	if written := after.GetPageAlloc() - before.GetPageAlloc(); written > 256<<10 {
		t.Fatalf("two small rows took %d bytes of pages", written)
	}
}

func TestSpaceIsGivenBackButNotUnderAReader(t *testing.T) {
	s := openWasteful(t)
	o := s.Options
	size := func() int64 {
		info, err := os.Stat(o.Path)
		testenv.Must(t, err)
		return info.Size()
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	testenv.Must(t, s.View(t.Context(), func(*Tx) error { return s.submit(ctx, between, s.shrink) }))
	if size() < minWaste {
		t.Fatal("the file was replaced while it was being read")
	}
	s.Start()
	testenv.Eventually(t, "the file is small", func() bool { return size() <= 2*keptSize })
	testenv.WantError(t, openError(t, o), handoff.ErrInUse, "")
	testenv.Must(t, errors.Join(s.Do(t.Context(), putting("later", nil)), s.Close()))
	if s = openStore(t, o); len(rowAt(t, s, "kept")) != keptSize || rowAt(t, s, "later") == nil {
		t.Fatal("a row was lost")
	}
}
