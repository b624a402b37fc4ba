package files

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/localhandoff/handoff/internal/testenv"
)

// newFile makes a private file that holds "old", in a folder of its own.
func newFile(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, Publish(path+".tmp", path, []byte("old")))
	return path
}

// scan opens a file as a virus scanner might, leaving others only the access in share.
func scan(t *testing.T, path string, share uint32) (stop func()) {
	t.Helper()
	h, err := openHandle(path, windows.GENERIC_READ, share, windows.OPEN_EXISTING, 0)
	testenv.Must(t, err)
	stop = sync.OnceFunc(func() { windows.CloseHandle(h) })
	t.Cleanup(stop)
	return stop
}

// scanTime is how long a scanner holds a file in these tests.
const scanTime = 600 * time.Millisecond

func TestOpenOutlastsAScanner(t *testing.T) {
	t.Parallel()
	path := newFile(t)
	time.AfterFunc(scanTime, scan(t, path, windows.FILE_SHARE_READ))
	f, err := Open(path, os.O_RDWR, 0)
	testenv.Must(t, err)
	testenv.Must(t, f.Close())
}

func TestOpenGivesUpOnAScannerThatStays(t *testing.T) {
	t.Parallel()
	path := newFile(t)
	scan(t, path, windows.FILE_SHARE_READ)
	_, err := Open(path, os.O_RDWR, 0)
	testenv.WantError(t, err, windows.ERROR_SHARING_VIOLATION, path)
}
