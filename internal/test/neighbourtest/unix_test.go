//go:build unix

package neighbourtest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// shortParent is short, and open to every user, which TMPDIR need not be.
const shortParent = "/tmp"

// walk visits dir and all that is in it.
func walk(t *testing.T, dir string, visit func(path string, mode fs.FileMode) error) {
	t.Helper()
	testenv.Must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			err = visit(path, info.Mode())
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // a running child has removed it
		}
		return err
	}))
}

func (a app) socket() string {
	a.t.Helper()
	address, err := os.ReadFile(a.path("address"))
	testenv.Must(a.t, err)
	return strings.TrimSuffix(string(address), "\n")
}

// SPEC.md E5. It is not parallel, because the umask is the whole process's.
func TestNothingIsReadableUnderUmaskZero(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	for _, a := range []app{newApp(t), newApp(t).withLongRoot()} {
		top := a.root
		a.root = filepath.Join(top, "below")
		seen := ""
		inspect := func(dir string) {
			walk(t, dir, func(path string, mode fs.FileMode) error {
				if mode&0o077 != 0 {
					t.Errorf("%s has mode %v", path, mode)
				}
				seen += path + "\n"
				return nil
			})
		}
		a.run("drop", "dropped")
		inspect(top)
		r := a.serve()
		a.send("sent", "dropped sent")
		r.kill() // which leaves the socket
		inspect(top)
		inspect(filepath.Dir(a.socket()))
		for _, want := range []string{".ops", "/lock", "/address", "/sock", "/inbox.db", "/outbox-" + receiverName + ".db"} {
			if !strings.Contains(seen, want+"\n") {
				t.Errorf("no %s was inspected, among:\n%s", want, seen)
			}
		}
	}
}

func TestDeletedSocketIsBoundAgain(t *testing.T) {
	t.Parallel()
	apps := []app{newApp(t), newApp(t).withLongRoot()}
	for _, a := range apps {
		a.serve()
		testenv.Must(t, os.RemoveAll(filepath.Dir(a.socket())))
	}
	for _, a := range apps {
		// A result can come only through the socket.
		a.send("found", "found")
		second := a.start("receive")
		second.wantExit(1)
		second.await("error [in use]", a.path("lock"))
	}
}
