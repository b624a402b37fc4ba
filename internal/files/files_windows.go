package files

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/windows"
)

const shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE

func isNotDir(err error) bool { return errors.Is(err, windows.ERROR_DIRECTORY) }

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// longPath lifts the limit of 248 characters on a folder's path, and 260 on a file's.
func longPath(path string) string {
	abs, err := filepath.Abs(path)
	switch {
	case err != nil || len(abs) < 248 || strings.HasPrefix(abs, `\\?\`) || strings.HasPrefix(abs, `\\.\`):
		return path
	case strings.HasPrefix(abs, `\\`):
		return `\\?\UNC` + abs[1:]
	}
	return `\\?\` + abs
}

// systemName returns the path as Windows' calls take it.
func systemName(path string) (*uint16, error) { return windows.UTF16PtrFromString(longPath(path)) }

func mkdir(path string) error {
	attributes, err := UserOnly(true)
	if err != nil {
		return err
	}
	name, err := systemName(path)
	if err == nil {
		err = windows.CreateDirectory(name, attributes)
	}
	return pathError("mkdir", path, err)
}

func rename(from, to string) error {
	source, sourceErr := systemName(from)
	target, targetErr := systemName(to)
	err := cmp.Or(sourceErr, targetErr)
	if err == nil {
		err = retryWhileBlocked(blockedLimit, func() error {
			return windows.MoveFileEx(source, target, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
		})
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

func open(path string, flag int, mode os.FileMode) (f *os.File, err error) {
	err = retryWhileBlocked(blockedLimit, func() error {
		f, err = os.OpenFile(path, flag, mode)
		return err
	})
	return f, err
}

// briefDeniedLimit is for opening a file that may well be another user's. A caller
// that goes through a folder of them must not wait long for each.
const briefDeniedLimit = 250 * time.Millisecond

// openHandle opens a file or a folder. A file that it creates is private.
func openHandle(path string, access, share, disposition, flags uint32) (h windows.Handle, err error) {
	var attributes *windows.SecurityAttributes
	if disposition != windows.OPEN_EXISTING {
		if attributes, err = UserOnly(false); err != nil {
			return 0, err
		}
	}
	name, err := systemName(path)
	if err != nil {
		return 0, pathError("open", path, err)
	}
	err = retryWhileBlocked(briefDeniedLimit, func() error {
		h, err = windows.CreateFile(name, access, share, attributes, disposition, flags|windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
		return err
	})
	return h, pathError("open", path, err)
}

// openChecked judges the file that it opened, not the name, which can change.
func openChecked(path string, access, share, disposition uint32) (*os.File, error) {
	h, err := openHandle(path, access, share, disposition, windows.FILE_FLAG_OPEN_REPARSE_POINT)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(h), path)
	info, err := f.Stat()
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = errNotRegular(path)
	default:
		err = CheckOwner(path, h)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func create(path string) (*os.File, error) {
	return openChecked(path, windows.GENERIC_READ|windows.GENERIC_WRITE, shareAll, windows.CREATE_NEW)
}

func openOwn(path string) (*os.File, error) {
	return openChecked(path, windows.GENERIC_READ, shareAll, windows.OPEN_EXISTING)
}

func statOwn(path string) (fs.FileInfo, error) {
	f, err := openChecked(path, windows.READ_CONTROL|windows.FILE_READ_ATTRIBUTES, shareAll, windows.OPEN_EXISTING)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}
