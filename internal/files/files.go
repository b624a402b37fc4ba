// Package files holds the file operations that differ between systems: locks,
// private folders and durable replacement.
//
// Every error names the path tried. On a system that Handoff does not support,
// every operation fails with [errors.ErrUnsupported].
package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/localhandoff/handoff/internal/fault"
)

// Held is a lock that was taken. Close releases it, and may be called again.
type Held interface {
	io.Closer
	// Intact reports whether the lock still keeps others out: it has not been
	// closed, and its file has not been deleted or replaced.
	Intact() bool
}

// Lock takes the exclusive lock on the file at path, creating it if need be.
// It fails at once with [handoff.ErrInUse] if anyone holds it, in this process
// or another. Children do not inherit it. The file is never deleted, because
// two processes could then each lock a different file of that name.
//
// On Windows, a program that has the file open without locking it can block the
// way. Lock waits for it as [Open] does, and the error is then not ErrInUse.
func Lock(path string) (Held, error) {
	held, err := lock(path)
	return held, fault.Classify(err)
}

// MakeDir creates a folder and its missing parents, durably and for this user
// alone. It leaves a folder that exists as it is.
func MakeDir(path string) error {
	info, err := os.Stat(path)
	if err == nil {
		if !info.IsDir() {
			return fmt.Errorf("%s is not a folder", path)
		}
		return nil
	}
	parent := filepath.Dir(filepath.Clean(path))
	if !IsMissing(err) || parent == filepath.Clean(path) {
		return fault.Classify(err)
	}
	if err := MakeDir(parent); err != nil {
		return err
	}
	// Whoever wins a race to create it, the entry is synced before it is used.
	if err := mkdir(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return fault.Classify(err)
	}
	if err = SyncDir(parent); err != nil {
		_ = os.Remove(path) // or the next call would take it for durable
	}
	return err
}

// OwnDir is [MakeDir], but fails with [handoff.ErrPermission] if the folder
// belongs to another user.
func OwnDir(path string) error {
	if err := MakeDir(path); err != nil {
		return err
	}
	return fault.Classify(checkDirOwner(path))
}

// PrivateDir is [OwnDir], and also takes away any access that others have to
// the folder. It is for Handoff's own folders, not for one that an app chose.
func PrivateDir(path string) error {
	if err := OwnDir(path); err != nil {
		return err
	}
	clearOwnDir(path)
	return fault.Classify(tighten(path))
}

// SyncDir makes the entries of a folder durable. It succeeds, and does nothing,
// on a file system that cannot sync a folder.
func SyncDir(dir string) error { return fault.Classify(syncDir(dir)) }

// Replace renames from to to, atomically and durably, over any file there.
func Replace(from, to string) error {
	if err := rename(from, to); err != nil {
		return fault.Classify(err)
	}
	return SyncDir(filepath.Dir(to))
}

// Remove deletes a file, if it is there. It does not sync the folder.
func Remove(path string) error {
	if err := remove(path); !IsMissing(err) {
		return fault.Classify(err)
	}
	return nil
}

// Publish makes data the content of a private file at path, atomically and
// durably. It writes to temp first, a name in the same folder that is the
// caller's alone. What a crash left at temp is cleared, and a failure leaves
// nothing there.
func Publish(temp, path string, data []byte) error {
	if err := Remove(temp); err != nil {
		return err
	}
	f, err := create(temp)
	if err != nil {
		return fault.Classify(err)
	}
	_, err = f.Write(data)
	if err == nil {
		err = f.Sync()
	}
	err = cmp.Or(err, f.Close())
	if err == nil {
		err = Replace(temp, path)
	}
	if err != nil {
		_ = Remove(temp)
	}
	return fault.Classify(err)
}

// Open is [os.OpenFile]. On Windows it waits a few seconds while another handle,
// such as a virus scanner's, blocks the file.
func Open(path string, flag int, mode os.FileMode) (*os.File, error) {
	return open(path, flag, mode)
}

// OpenOwn opens a file for reading, without following a link or blocking.
// Anything but a regular file of this user's is [handoff.ErrPermission]. The
// file can be deleted or renamed while it is open.
func OpenOwn(path string) (*os.File, error) {
	f, err := openOwn(path)
	return f, fault.Classify(err)
}

// StatOwn describes the file that [OpenOwn] would open, and fails as it would.
func StatOwn(path string) (fs.FileInfo, error) {
	info, err := statOwn(path)
	return info, fault.Classify(err)
}

// WritableByOthers reports whether another user may be able to change the file.
func WritableByOthers(f *os.File) bool { return writableByOthers(f) }

// IsMissing reports whether err means that nothing is at the path.
func IsMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || isNotDir(err)
}
