package files

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// isQuicklyFound asks for the file's number and not for its times. Once those have
// been read, Linux gives the next write a new time, and syncing that slows a commit.
func isQuicklyFound(path string, info fs.FileInfo) bool {
	var now unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO, &now) != nil {
		return false
	}
	known := info.Sys().(*syscall.Stat_t)
	return now.Ino == known.Ino && unix.Mkdev(now.Dev_major, now.Dev_minor) == uint64(known.Dev) //nolint:unconvert // Dev is narrower on MIPS
}
