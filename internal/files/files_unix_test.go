//go:build linux || darwin || freebsd

package files

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

const stranger = 61001

func closeWithoutUnlocking(held Held) error { return held.(*flock).file.Close() }

func isPrivate(t *testing.T, path string) bool {
	info, err := os.Stat(path)
	testenv.Must(t, err)
	return info.Mode()&0o077 == 0
}

func loosen(t *testing.T, path string) { testenv.Must(t, os.Chmod(path, 0o777)) }

func TestLockNoticesItsFileWasReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	held := mustLock(t, path)
	testenv.Must(t, os.Remove(path))
	if held.Intact() {
		t.Error("intact with no file")
	}
	mustLock(t, path)
	if held.Intact() {
		t.Error("intact with another's file")
	}
}

func TestCloseUnlocksDespiteAForkedCopy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	held := mustLock(t, path)
	forked, err := syscall.Dup(int(held.(*flock).file.Fd()))
	testenv.Must(t, err)
	defer syscall.Close(forked)
	testenv.Must(t, held.Close())
	mustLock(t, path)
}

func TestLockTightensItsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	testenv.Must(t, os.WriteFile(path, nil, 0o600))
	loosen(t, path)
	mustLock(t, path)
	if !isPrivate(t, path) {
		t.Error("others can open the lock")
	}
}

func TestLinksAndPipesAreRefused(t *testing.T) {
	dir := t.TempDir()
	link, dangling, fifo := filepath.Join(dir, "link"), filepath.Join(dir, "dangling"), filepath.Join(dir, "fifo")
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "target"), nil, 0o600))
	testenv.Must(t, os.Symlink("target", link))
	testenv.Must(t, os.Symlink("missing", dangling))
	testenv.Must(t, syscall.Mkfifo(fifo, 0o600))
	for _, path := range []string{link, dangling, fifo} {
		wantRefused(t, path)
	}
	wantEntries(t, dir, 4)
}

func wantRefused(t *testing.T, path string) {
	t.Helper()
	_, err := OpenOwn(path)
	testenv.WantError(t, err, handoff.ErrPermission, path)
	_, err = StatOwn(path)
	testenv.WantError(t, err, handoff.ErrPermission, path)
	_, err = Lock(path)
	testenv.WantError(t, err, handoff.ErrPermission, path)
}

func TestAnotherUsersFilesAreRefusedEvenToRoot(t *testing.T) {
	testenv.RequireRoot(t)
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	testenv.Must(t, os.WriteFile(file, nil, 0o600))
	testenv.Must(t, os.Chown(file, stranger, stranger))
	wantRefused(t, file)

	loosen(t, dir)
	testenv.Must(t, os.Chown(dir, stranger, stranger))
	testenv.WantError(t, PrivateDir(dir), handoff.ErrPermission, dir)
	if isPrivate(t, dir) {
		t.Error("another user's folder was changed")
	}
}

func TestOnlyOwnLinksToFoldersAreFollowed(t *testing.T) {
	testenv.RequireRoot(t)
	target, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	testenv.Must(t, os.Symlink(target, link))
	testenv.Must(t, PrivateDir(link))

	loosen(t, target)
	testenv.Must(t, os.Lchown(link, stranger, stranger))
	testenv.WantError(t, PrivateDir(link), handoff.ErrPermission, link)
	if isPrivate(t, target) {
		t.Error("a folder was changed through another user's link")
	}
}
