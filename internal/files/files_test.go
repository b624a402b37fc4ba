//go:build linux || darwin || freebsd || windows

package files

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// TestMain lets the test binary be a child that takes a lock, or none, and idles.
func TestMain(m *testing.M) {
	path, isChild := os.LookupEnv("FILES_TEST_CHILD")
	if !isChild {
		os.Exit(m.Run())
	}
	if path != "none" {
		held, err := Lock(path)
		if err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		defer held.Close()
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func startChild(t *testing.T, lock string) (kill func()) {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "FILES_TEST_CHILD="+lock)
	_, err := cmd.StdinPipe()
	testenv.Must(t, err)
	out, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(kill)
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "ready\n" {
		t.Fatalf("the child said %q", line)
	}
	return kill
}

func mustLock(t *testing.T, path string) Held {
	t.Helper()
	held, err := Lock(path)
	testenv.Must(t, err)
	t.Cleanup(func() { held.Close() })
	return held
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want || err != nil {
		t.Fatalf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func wantEntries(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, err := os.ReadDir(dir); len(entries) != want || err != nil {
		t.Fatalf("%s holds %v (%v), want %d entries", dir, entries, err, want)
	}
}

func TestLockExcludesWithinAProcess(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	held := mustLock(t, path)
	// The second round shows that a failed attempt does not release the lock.
	for range 2 {
		_, err := Lock(path)
		testenv.WantError(t, err, handoff.ErrInUse, path)
	}
	if !held.Intact() {
		t.Error("a held lock is not intact")
	}
	testenv.Must(t, held.Close())
	testenv.Must(t, held.Close())
	if held.Intact() {
		t.Error("a closed lock is intact")
	}
	wantContent(t, path, "")
	mustLock(t, path)
}

func TestLockDiesWithItsProcess(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	kill := startChild(t, path)
	_, err := Lock(path)
	testenv.WantError(t, err, handoff.ErrInUse, path)
	kill()
	testenv.Eventually(t, "the lock is free", func() bool {
		held, err := Lock(path)
		return err == nil && held.Close() == nil
	})
}

func TestChildDoesNotKeepLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	held := mustLock(t, path)
	startChild(t, "none")
	testenv.Must(t, closeWithoutUnlocking(held))
	mustLock(t, path)
}

func TestPrivateDirMakesParents(t *testing.T) {
	// The length is past Windows' traditional limit.
	top := filepath.Join(t.TempDir(), "é è")
	dir := filepath.Join(top, strings.Repeat("a", 150), strings.Repeat("b", 150))
	for range 2 {
		testenv.Must(t, PrivateDir(dir))
	}
	testenv.Must(t, Publish(filepath.Join(dir, "t"), filepath.Join(dir, "file"), nil))
	mustLock(t, filepath.Join(dir, "lock"))
	for _, path := range []string{top, filepath.Dir(dir), dir, filepath.Join(dir, "file"), filepath.Join(dir, "lock")} {
		if !isPrivate(t, path) {
			t.Errorf("%s is not private", path)
		}
	}
}

func TestOnlyPrivateDirTightens(t *testing.T) {
	// The parent is private because Wine adds its access list to any that is set.
	dir := filepath.Join(t.TempDir(), "parent", "dir")
	testenv.Must(t, MakeDir(dir))
	loosen(t, dir)
	testenv.Must(t, MakeDir(dir))
	testenv.Must(t, OwnDir(dir))
	if isPrivate(t, dir) {
		t.Fatal("an app's own folder was changed")
	}
	testenv.Must(t, PrivateDir(dir))
	if !isPrivate(t, dir) {
		t.Fatal("a loose folder stayed loose")
	}
}

func TestFileInPlaceOfFolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, []byte("kept"), 0o600))
	for _, dir := range []string{path, filepath.Join(path, "below")} {
		if err := PrivateDir(dir); err == nil || !strings.Contains(err.Error(), path+" is not a folder") {
			t.Errorf("PrivateDir(%s) = %v", dir, err)
		}
	}
	wantContent(t, path, "kept")
}

func TestWritableByOthers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, Publish(path+".tmp", path, nil))
	for _, want := range []bool{false, true} {
		f, err := OpenOwn(path)
		testenv.Must(t, err)
		if got := WritableByOthers(f); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
		f.Close()
		loosen(t, path)
	}
}

func TestPublishLeavesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	temp, path := filepath.Join(dir, "temp"), filepath.Join(dir, "file")
	testenv.Must(t, os.WriteFile(temp, []byte("left by a crash"), 0o600))
	testenv.Must(t, Publish(temp, path, []byte("new")))
	wantContent(t, path, "new")
	wantEntries(t, dir, 1)

	if err := Publish(temp, filepath.Join(dir, "missing", "file"), []byte("x")); err == nil {
		t.Fatal("published into a missing folder")
	}
	wantEntries(t, dir, 1)
}

func TestReplaceOutlastsAReader(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, []byte("old"), 0o600))
	reader, err := os.Open(path) // on Windows this forbids replacement, as a virus scanner would
	testenv.Must(t, err)
	time.AfterFunc(100*time.Millisecond, func() { reader.Close() })
	testenv.Must(t, Publish(path+".tmp", path, []byte("new")))
	wantContent(t, path, "new")
}

func TestRemoveFreesTheNameOfAnOpenFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	testenv.Must(t, Publish(path+".tmp", path, []byte("old")))
	f, err := OpenOwn(path)
	testenv.Must(t, err)
	defer f.Close()
	for range 2 {
		testenv.Must(t, Remove(path))
	}
	_, err = OpenOwn(path)
	testenv.WantError(t, err, fs.ErrNotExist, path)
	testenv.Must(t, Publish(path+".tmp", path, []byte("new")))
	if got, err := io.ReadAll(f); string(got) != "old" || err != nil {
		t.Errorf("the reader got %q, %v", got, err)
	}
	f.Close()
	wantEntries(t, dir, 1)
}

func TestOpenOwnRefusesAFolder(t *testing.T) {
	dir := t.TempDir()
	_, err := OpenOwn(dir)
	testenv.WantError(t, err, handoff.ErrPermission, dir)
	_, err = StatOwn(dir)
	testenv.WantError(t, err, handoff.ErrPermission, dir)
}
