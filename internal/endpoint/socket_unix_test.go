//go:build linux || darwin || freebsd

package endpoint

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

const systemTellsPID = runtime.GOOS != "freebsd"

var wantStateFolder = map[string]string{
	"linux": ".local/state", "freebsd": ".local/state", "darwin": "Library/Application Support",
}[runtime.GOOS]

// crash leaves what a killed receiver leaves.
func crash(s server) {
	s.current().(*socket).listener.Close()
	s.bound = nil
	s.lock.Close()
}

func wantMode(t *testing.T, path string, want os.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	testenv.Must(t, err)
	if got := info.Mode() &^ os.ModeType; got != want {
		t.Errorf("%s has mode %v, want %v", path, got, want)
	}
}

func bothRoots(t *testing.T, test func(t *testing.T, root string)) {
	t.Run("short", func(t *testing.T) { test(t, newRoot(t)) })
	t.Run("long", func(t *testing.T) { test(t, longRoot(t)) })
}

func TestSocketPathIsCountedInBytes(t *testing.T) {
	limit := 103
	if runtime.GOOS == "linux" {
		limit = 107
	}
	for _, length := range []int{limit, limit + 1} {
		const tail = "/endpoints/app/sock"
		root := newRoot(t) + "éééé"
		root += strings.Repeat("x", length-len(root)-len(tail))
		s := listen(t, root)
		connect(t, s)
		if inPlace := s.current().address() == root+tail; inPlace != (length == limit) {
			t.Errorf("a path of %d bytes was bound at %s", length, s.current().address())
		}
	}
}

func TestTemporarySocketIsPrivateAndCleared(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	root := longRoot(t)
	first := listen(t, root)
	address := first.current().address()
	wantMode(t, address, 0o600)
	wantMode(t, filepath.Dir(address), 0o700)

	crash(first)
	second := listen(t, root)
	wantMissing(t, filepath.Dir(address))
	address = second.current().address()
	testenv.Must(t, second.Close())
	wantMissing(t, filepath.Dir(address))
}

func TestUnusableTMPDIR(t *testing.T) {
	root, long := longRoot(t), longRoot(t)
	testenv.Must(t, os.Mkdir(long, 0o700))
	t.Chdir(long)
	for _, dir := range []string{long, filepath.Join(long, "missing"), "."} {
		t.Setenv("TMPDIR", dir)
		s := listen(t, root)
		connect(t, s)
		testenv.Must(t, errors.Join(s.Close(), s.lock.Close()))
	}
	testenv.Must(t, os.Remove(long)) // nothing was left in it
}

func TestRootThatIsNotALineOfText(t *testing.T) {
	connect(t, listen(t, newRoot(t)+"two\nlines"))
}

func TestSocketMovesWhenItCannotBeBound(t *testing.T) {
	root := newRoot(t)
	testenv.Must(t, os.MkdirAll(filepath.Join(root, "endpoints/app/sock/in the way"), 0o700))
	connect(t, listen(t, root))
}

func TestStaleSocket(t *testing.T) {
	bothRoots(t, func(t *testing.T, root string) {
		s := listen(t, root)
		address := s.current().address()
		crash(s)
		_, err := s.Dial(t.Context())
		testenv.WantError(t, err, handoff.ErrNotRunning, address)
		connect(t, listen(t, root))
	})
}

func TestCopiedRootLeavesTheOriginalAlone(t *testing.T) {
	bothRoots(t, func(t *testing.T, root string) {
		original := listen(t, root)
		copied := newEndpoint(t, root+"2")
		testenv.Must(t, os.MkdirAll(copied.Dir(), 0o700))
		testenv.Must(t, os.WriteFile(copied.addressPath(), []byte(original.current().address()+"\n"), 0o600))
		connect(t, listen(t, copied.root))
		connect(t, original)
	})
}

func TestRepairAfterDeletion(t *testing.T) {
	bothRoots(t, func(t *testing.T, root string) {
		s := listen(t, root)
		dialled, accepted := connect(t, s)
		for _, doomed := range []func() string{
			func() string { return s.current().address() },
			func() string { return filepath.Dir(s.current().address()) },
			func() string { return filepath.Join(s.Dir(), "lock") },
			func() string { return root },
		} {
			accepting := background(t, func() error {
				conn, err := s.Accept()
				if err == nil {
					conn.Close()
				}
				return err
			})
			testenv.Must(t, os.RemoveAll(doomed()))
			testenv.Must(t, s.Repair())
			conn, err := s.Dial(t.Context())
			testenv.Must(t, err)
			testenv.Must(t, accepting())
			conn.Close()
			_, err = newEndpoint(t, root).Lock()
			testenv.WantError(t, err, handoff.ErrInUse, s.Dir())
		}
		_, err := dialled.Write([]byte{1})
		testenv.Must(t, errors.Join(err, readOne(accepted)))

		// The first closer releases the lock that took its place.
		testenv.Must(t, errors.Join(s.Close(), s.lock.Close()))
		listen(t, root)
	})
}

func TestOldReceiverLeavesItsSuccessorAlone(t *testing.T) {
	bothRoots(t, func(t *testing.T, root string) {
		old := listen(t, root)
		testenv.Must(t, os.Remove(filepath.Join(old.Dir(), "lock")))
		successor := listen(t, root)
		testenv.WantError(t, old.Repair(), handoff.ErrInUse, old.Dir())
		testenv.Must(t, errors.Join(old.Close(), old.lock.Close()))
		connect(t, successor)

		testenv.Must(t, successor.lock.Close())
		third := listen(t, root)
		testenv.Must(t, successor.Close())
		connect(t, third)
	})
}

func TestLooseFoldersAreTightened(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	e := newEndpoint(t, newRoot(t))
	data := filepath.Join(e.root, "data", "app")
	testenv.Must(t, errors.Join(os.MkdirAll(e.dropDir(), 0o777), os.MkdirAll(data, 0o777)))
	publish(t, e, 1, "x")
	if got, err := DataDir(e.root, "app"); got != data || err != nil {
		t.Fatalf("DataDir = %s, %v", got, err)
	}
	for _, dir := range []string{e.root, filepath.Dir(e.Dir()), e.Dir(), e.dropDir(), filepath.Dir(data), data} {
		wantMode(t, dir, 0o700)
	}
}

func TestRootWithOtherUsesKeepsItsMode(t *testing.T) {
	home, tmp := newRoot(t), newRoot(t)
	testenv.Must(t, errors.Join(os.MkdirAll(filepath.Join(home, "Documents"), 0o700), os.Mkdir(tmp, 0o700)))
	for root, mode := range map[string]os.FileMode{home: 0o755, tmp: 0o777 | os.ModeSticky} {
		testenv.Must(t, os.Chmod(root, mode))
		connect(t, listen(t, root))
		wantMode(t, root, mode)
		wantMode(t, filepath.Join(root, "endpoints"), 0o700)
	}
}

// Running an app once under sudo, with HOME kept, leaves such folders.
func TestFolderOfAnotherUser(t *testing.T) {
	testenv.RequireRoot(t)
	for _, part := range []string{".", "endpoints", "endpoints/app"} {
		e := newEndpoint(t, newRoot(t))
		testenv.Must(t, os.MkdirAll(e.Dir(), 0o700))
		dir := filepath.Join(e.root, part)
		testenv.Must(t, os.Chown(dir, 61001, 61001))
		_, err := e.Lock()
		testenv.WantError(t, err, handoff.ErrPermission, dir+" belongs to user 61001")
		_, err = e.PublishDrop(outbox, 1, nil)
		testenv.WantError(t, err, handoff.ErrPermission, dir+" belongs to user 61001")
	}
}

func TestDropsMustBePlainPrivateFiles(t *testing.T) {
	e := newEndpoint(t, newRoot(t))
	f, path := publish(t, e, 1, "x")
	testenv.Must(t, os.Chmod(path, 0o666))
	_, err := e.OpenDrop(f)
	testenv.WantError(t, err, handoff.ErrDamaged, "other users can write")

	testenv.Must(t, errors.Join(os.Chmod(path, 0o600), os.Rename(path, path+".real")))
	for _, plant := range []func() error{
		func() error { return os.Symlink(path+".real", path) },
		func() error { return syscall.Mkfifo(path, 0o600) },
	} {
		testenv.Must(t, plant())
		wantDrops(t, e)
		_, err = e.OpenDrop(f)
		testenv.WantError(t, err, handoff.ErrPermission, path)
		testenv.Must(t, os.Remove(path))
	}
}

func TestFullBacklogIsWaitedOut(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells a full backlog from a dead socket")
	}
	s := listen(t, newRoot(t))
	raw, err := s.current().(*socket).listener.SyscallConn()
	testenv.Must(t, err)
	testenv.Must(t, raw.Control(func(fd uintptr) { err = syscall.Listen(int(fd), 0) }))
	testenv.Must(t, err)
	filler, err := net.Dial("unix", s.current().address())
	testenv.Must(t, err)
	defer filler.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = s.Dial(ctx)
	testenv.WantError(t, err, context.DeadlineExceeded, "")
}
