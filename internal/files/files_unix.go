//go:build linux || darwin || freebsd

package files

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

func writableByOthers(f *os.File) bool {
	info, err := f.Stat()
	return err != nil || info.Mode()&0o022 != 0
}

func isNotDir(err error) bool      { return errors.Is(err, syscall.ENOTDIR) }
func mkdir(path string) error      { return os.Mkdir(path, 0o700) }
func rename(from, to string) error { return os.Rename(from, to) }
func remove(path string) error     { return os.Remove(path) }

// clearOwnDir has nothing to do, since remove leaves nothing behind.
func clearOwnDir(string) {}

func open(path string, flag int, mode os.FileMode) (*os.File, error) {
	return os.OpenFile(path, flag, mode)
}

func create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func syncDir(dir string) error {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	err = f.Sync()
	// Some file systems cannot sync a folder, and offer nothing in its place.
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func ownerOf(info fs.FileInfo) uint32 { return info.Sys().(*syscall.Stat_t).Uid }

func checkOwner(path string, info fs.FileInfo) error {
	if self := uint32(os.Geteuid()); ownerOf(info) != self {
		return errOwner(path, ownerOf(info), self)
	}
	return nil
}

// checkDirOwner follows a link that the user or the administrator made. Anyone
// else's could lead to a folder of this user's that was never meant for Handoff.
func checkDirOwner(path string) error {
	info, err := os.Lstat(path)
	if err == nil && info.Mode()&fs.ModeSymlink != 0 && (ownerOf(info) == 0 || checkOwner(path, info) == nil) {
		info, err = os.Stat(path)
	}
	if err != nil {
		return err
	}
	return checkOwner(path, info)
}

func tighten(path string) error {
	info, err := os.Stat(path)
	if err != nil || info.Mode()&0o077 == 0 {
		return err
	}
	return os.Chmod(path, 0o700)
}

func checkOwnFile(path string, info fs.FileInfo) error {
	if !info.Mode().IsRegular() {
		return errNotRegular(path)
	}
	return checkOwner(path, info)
}

func statOwn(path string) (fs.FileInfo, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	return info, checkOwnFile(path, info)
}

func openOwn(path string) (*os.File, error) {
	f, _, err := openChecked(path, os.O_RDONLY)
	return f, err
}

// openChecked judges the file that it opened, not the name, which can change.
func openChecked(path string, flag int) (*os.File, fs.FileInfo, error) {
	f, err := os.OpenFile(path, flag|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o600)
	if err != nil {
		// Each system has its own errno for a link or a socket, and none names an owner.
		if info, why := statOwn(path); info != nil && why != nil {
			err = why
		}
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil {
		err = checkOwnFile(path, info)
	}
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, info, nil
}
