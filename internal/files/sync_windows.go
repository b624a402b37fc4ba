package files

import (
	"errors"
	"slices"

	"golang.org/x/sys/windows"
)

// On a folder, the rights to write and to append are the rights to add entries.
const (
	addFile   = windows.FILE_WRITE_DATA
	addFolder = windows.FILE_APPEND_DATA
)

// These are variables so that a test can stand in for another file system or access list.
var (
	flushFolder = windows.FlushFileBuffers
	openFolder  = func(name *uint16, access uint32) (windows.Handle, error) {
		return windows.CreateFile(name, access, shareAll, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	}
)

// noFolderSync lists the ways in which a file system, such as a network share,
// says that it does not sync folders.
var noFolderSync = []error{
	windows.ERROR_INVALID_FUNCTION,
	windows.ERROR_INVALID_PARAMETER,
	windows.ERROR_NOT_SUPPORTED,
	windows.ERROR_CALL_NOT_IMPLEMENTED,
	windows.ERROR_ACCESS_DENIED,
}

func syncDir(dir string) error {
	h, err := openForSync(dir)
	// A user who may add nothing to the folder has no way to sync it.
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		return nil
	}
	if err != nil {
		return pathError("open", dir, err)
	}
	defer windows.CloseHandle(h)
	err = flushFolder(h)
	if slices.Contains(noFolderSync, err) {
		return nil
	}
	return pathError("sync", dir, err)
}

// openForSync asks for one right at a time. Either allows a sync, and a user may
// have only one: in C:\, an ordinary user may add folders but not files.
func openForSync(dir string) (h windows.Handle, err error) {
	name, err := systemName(dir)
	if err != nil {
		return 0, err
	}
	err = retryWhileBlocked(0, func() error {
		h, err = openFolder(name, addFile)
		if errors.Is(err, windows.ERROR_ACCESS_DENIED) {
			h, err = openFolder(name, addFolder)
		}
		return err
	})
	return h, err
}
