package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// backupOfANewStore returns a file that has no spare room, unlike the one it copies.
func backupOfANewStore(t *testing.T, pageSize int) []byte {
	o := appsDB(t, &bbolt.Options{PageSize: pageSize})
	testenv.Must(t, openError(t, o))
	var backup bytes.Buffer
	testenv.Must(t, o.DB.View(func(native *bbolt.Tx) error {
		_, err := native.WriteTo(&backup)
		return err
	}))
	return backup.Bytes()
}

func TestAFileOfAnyPageSizeOpensUnlessItIsCutShort(t *testing.T) {
	for _, pageSize := range []int{1 << 10, 4 << 10, 16 << 10, 64 << 10} {
		t.Run(fmt.Sprint(pageSize), func(t *testing.T) {
			whole := backupOfANewStore(t, pageSize)
			o := ownFile(t)
			for _, size := range []int{0, 100, pageSize, pageSize + 100, 2 * pageSize, 3 * pageSize, 4 * pageSize, len(whole) - 1} {
				testenv.Must(t, os.WriteFile(o.Path, whole[:size], 0o600))
				testenv.WantError(t, openError(t, o), handoff.ErrDamaged, "store.db")
				if !bytes.Equal(mustReadFile(t, o.Path), whole[:size]) {
					t.Fatalf("a file of %d bytes was changed", size)
				}
			}
			testenv.Must(t, os.WriteFile(o.Path, whole, 0o600))
			openStore(t, o).mustPut("k", make([]byte, 100<<10))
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
	testenv.Must(t, s.write(func(t *tx) error {
		t.rows(metaTable).put(formatKey, appendUints(nil, format+1))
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

	other, err := bbolt.Open(o.Path, 0o600, nil) // a program that does not know the library's lock
	testenv.Must(t, err)
	defer other.Close()
	testenv.WantError(t, openError(t, o), handoff.ErrInUse, "store.db")
}
