//go:build linux || darwin || freebsd

package files

import (
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
)

// A flock belongs to one open file, so unlike a POSIX record lock it also keeps
// apart two callers in one process.
type flock struct {
	file   *os.File
	info   fs.FileInfo
	closed atomic.Bool
}

func lock(path string) (Held, error) {
	// A second round is needed only if the file is deleted between open and flock.
	for range 3 {
		f, info, err := openChecked(path, os.O_RDWR|os.O_CREATE)
		if err != nil {
			return nil, err
		}
		l := &flock{file: f, info: info}
		if err := l.take(); err != nil {
			f.Close()
			return nil, err
		}
		if l.Intact() {
			return l, nil
		}
		f.Close()
	}
	return nil, errLocked(path)
}

func (l *flock) take() error {
	// Anyone who can open the file can lock it, and so keep its owner out.
	if l.info.Mode()&0o077 != 0 {
		if err := l.file.Chmod(0o600); err != nil {
			return err
		}
	}
	err := syscall.Flock(int(l.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errLocked(l.file.Name())
	}
	if err != nil {
		return &fs.PathError{Op: "lock", Path: l.file.Name(), Err: err}
	}
	return nil
}

func (l *flock) Intact() bool {
	now, err := os.Lstat(l.file.Name())
	return err == nil && os.SameFile(now, l.info) && !l.closed.Load()
}

func (l *flock) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	// Closing alone would leave the lock with a child that is between fork and exec.
	_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
	return l.file.Close()
}
