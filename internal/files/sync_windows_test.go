package files

import (
	"io/fs"
	"path/filepath"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// recordFlushes returns a list that grows by the system's answer to each flush of a folder.
func recordFlushes(t *testing.T) *[]error {
	answers := new([]error)
	setFlush(t, func(h windows.Handle) error {
		err := windows.FlushFileBuffers(h)
		*answers = append(*answers, err)
		return err
	})
	return answers
}

func setFlush(t *testing.T, flush func(windows.Handle) error) {
	previous := flushFolder
	t.Cleanup(func() { flushFolder = previous })
	flushFolder = flush
}

// grantOnly stands in for an access list, which Wine would not enforce on a folder.
func grantOnly(t *testing.T, granted uint32) {
	previous := openFolder
	t.Cleanup(func() { openFolder = previous })
	openFolder = func(name *uint16, access uint32) (windows.Handle, error) {
		if access&^granted != 0 {
			return windows.InvalidHandle, windows.ERROR_ACCESS_DENIED
		}
		return previous(name, access)
	}
}

func TestFolderIsFlushedWithEitherRightToAdd(t *testing.T) {
	for name, granted := range map[string]uint32{"files": addFile, "folders": addFolder} {
		t.Run(name, func(t *testing.T) {
			grantOnly(t, granted)
			answers := recordFlushes(t)
			testenv.Must(t, MakeDir(filepath.Join(t.TempDir(), "new")))
			if len(*answers) != 1 || (*answers)[0] != nil {
				t.Fatalf("the flushes gave %v, want one success", *answers)
			}
		})
	}
}

func TestSyncDirPassesOverAFolderThatTheUserCannotAddTo(t *testing.T) {
	grantOnly(t, 0)
	testenv.Must(t, SyncDir(t.TempDir()))
}

func TestSyncDirPassesOverAFileSystemThatCannotSync(t *testing.T) {
	for _, refusal := range []error{windows.ERROR_INVALID_FUNCTION, windows.ERROR_NOT_SUPPORTED, windows.ERROR_ACCESS_DENIED} {
		setFlush(t, func(windows.Handle) error { return refusal })
		testenv.Must(t, SyncDir(t.TempDir()))
	}
}

func TestSyncDirReportsAFailure(t *testing.T) {
	dir := t.TempDir()
	missing := filepath.Join(dir, "missing")
	testenv.WantError(t, SyncDir(missing), fs.ErrNotExist, missing)

	setFlush(t, func(windows.Handle) error { return windows.ERROR_IO_DEVICE })
	testenv.WantError(t, SyncDir(dir), windows.ERROR_IO_DEVICE, dir)
	setFlush(t, func(windows.Handle) error { return windows.ERROR_DISK_FULL })
	testenv.WantError(t, SyncDir(dir), handoff.ErrDiskFull, dir)
}
