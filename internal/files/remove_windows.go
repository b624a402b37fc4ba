package files

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A tombstone is a file that has been renamed on its way to being deleted.
var (
	// tombstoneName is safe to delete in any folder, since no other program uses it.
	tombstoneName = regexp.MustCompile(`^handoff-[A-Z2-7]{26,}\.del$`)
	// bareTombstoneName is what an app that links an earlier release leaves. It does
	// not say whose the file is, so it counts only in Handoff's own folders.
	bareTombstoneName = regexp.MustCompile(`^[A-Z2-7]{26}\.del$`)
)

// remove renames the file before it goes. On some file systems a deleted file
// keeps its name until its last reader closes it, and until then no sync of the
// folder would make the removal durable.
func remove(path string) error {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return pathError("remove", path, err)
	}
	clearTombstones(dir, tombstoneName)
	tombstone := filepath.Join(dir, "handoff-"+rand.Text()+".del")
	err = retryWhileBlocked(blockedLimit, func() error {
		h, err := openToDelete(path)
		if err != nil {
			return err
		}
		defer windows.CloseHandle(h)
		return renameHandle(h, tombstone)
	})
	return pathError("remove", path, err)
}

// openToDelete returns a handle whose closing deletes the file. The system closes
// it even if this process is killed, so only a power cut can leave a tombstone.
func openToDelete(path string) (windows.Handle, error) {
	name, err := systemName(path)
	if err != nil {
		return 0, err
	}
	// Writing through makes the rename durable where the folder cannot be synced.
	const flags = windows.FILE_FLAG_DELETE_ON_CLOSE | windows.FILE_FLAG_WRITE_THROUGH | windows.FILE_FLAG_OPEN_REPARSE_POINT
	h, err := windows.CreateFile(name, windows.DELETE, shareAll, nil, windows.OPEN_EXISTING, flags, 0)
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		// Windows will not delete a read-only file, which a restored one may be.
		_ = os.Chmod(path, 0o600)
	}
	return h, err
}

// renameInfo is Windows' FILE_RENAME_INFO, with room for the longest path.
type renameInfo struct {
	flags      uint32
	root       windows.Handle
	nameLength uint32 // in bytes, without the final zero
	name       [windows.MAX_LONG_PATH]uint16
}

// renameHandle gives an open file a new absolute path, at which nothing may exist.
func renameHandle(h windows.Handle, to string) error {
	name, err := windows.UTF16FromString(longPath(to))
	if err != nil {
		return err
	}
	info := new(renameInfo)
	if len(name) > len(info.name) {
		return windows.ERROR_FILENAME_EXCED_RANGE
	}
	copy(info.name[:], name)
	info.nameLength = uint32(2 * (len(name) - 1))
	size := uint32(unsafe.Offsetof(info.name)) + uint32(2*len(name))
	return windows.SetFileInformationByHandle(h, windows.FileRenameInfo, (*byte)(unsafe.Pointer(info)), size)
}

// A clearing is one kind of tombstone in one folder.
type clearing struct {
	dir  string
	name *regexp.Regexp
}

// cleared is the set of the clearings that this process has done.
var cleared sync.Map

// clearTombstones deletes the tombstones in a folder. It lists the folder only
// once in a process's life, since no process outlives a power cut. A tombstone
// that cannot be deleted does no harm, and is left for the next process.
func clearTombstones(dir string, name *regexp.Regexp) {
	if _, done := cleared.LoadOrStore(clearing{dir, name}, true); done {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type().IsRegular() && name.MatchString(entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func clearOwnDir(dir string) { clearTombstones(dir, bareTombstoneName) }
