package files

import (
	"errors"
	"os"
	"sync/atomic"

	"golang.org/x/sys/windows"
)

// A rangeLock is a lock on the first byte of a file.
type rangeLock struct {
	file   *os.File
	closed atomic.Bool
}

func lock(path string) (Held, error) {
	// Without FILE_SHARE_DELETE, nobody can delete or replace the file while it is held.
	// Every holder shares it in this way, so a handle that blocks the open is no holder's.
	f, err := openChecked(path, windows.GENERIC_READ|windows.GENERIC_WRITE,
		windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE, windows.OPEN_ALWAYS)
	if err != nil {
		return nil, err
	}
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	if err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, new(windows.Overlapped)); err != nil {
		f.Close()
		if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
			return nil, errLocked(path)
		}
		return nil, pathError("lock", path, err)
	}
	return &rangeLock{file: f}, nil
}

func (l *rangeLock) Intact() bool { return !l.closed.Load() }

func (l *rangeLock) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	// Windows may take its time over a lock that is only closed.
	_ = windows.UnlockFileEx(windows.Handle(l.file.Fd()), 0, 1, 0, new(windows.Overlapped))
	return l.file.Close()
}
