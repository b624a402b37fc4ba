package files

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// newFile makes a private file that holds "old", in a folder of its own.
func newFile(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, Publish(path+".tmp", path, []byte("old")))
	return path
}

// scan opens a file as a virus scanner might, sharing it with nobody.
func scan(t *testing.T, path string) (stop func()) {
	t.Helper()
	h, err := openHandle(path, windows.GENERIC_READ, 0, windows.OPEN_EXISTING, 0)
	testenv.Must(t, err)
	stop = sync.OnceFunc(func() { windows.CloseHandle(h) })
	t.Cleanup(stop)
	return stop
}

// scanTime is how long a scanner holds a file in these tests.
const scanTime = 600 * time.Millisecond

// blockable holds each call that a scanner's handle on the file can block.
var blockable = map[string]func(path string) error{
	"Open":    func(path string) error { return closeIfOpen(Open(path, os.O_RDWR, 0)) },
	"OpenOwn": func(path string) error { return closeIfOpen(OpenOwn(path)) },
	"Lock":    func(path string) error { return closeIfOpen(Lock(path)) },
	"Replace": func(path string) error { return Replace(path, path+".new") },
	"Remove":  Remove,
}

func closeIfOpen(c io.Closer, err error) error {
	if err != nil {
		return err
	}
	return c.Close()
}

func TestCallsOutlastAScanner(t *testing.T) {
	for name, call := range blockable {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := newFile(t)
			time.AfterFunc(scanTime, scan(t, path))
			testenv.Must(t, call(path))
		})
	}
}

func TestScannerThatStaysIsNamedAsTheCause(t *testing.T) {
	// Each call waits out the whole limit, so they all wait at once.
	var calls sync.WaitGroup
	for name, call := range blockable {
		calls.Go(func() {
			t.Run(name, func(t *testing.T) {
				path := newFile(t)
				scan(t, path)
				err := call(path)
				if errors.Is(err, handoff.ErrInUse) {
					t.Fatalf("nobody holds a lock, but got %v", err)
				}
				testenv.WantError(t, err, windows.ERROR_SHARING_VIOLATION, path)
				testenv.WantError(t, err, windows.ERROR_SHARING_VIOLATION, "virus scanner")
			})
		})
	}
	calls.Wait()
}
