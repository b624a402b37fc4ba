//go:build linux || darwin || freebsd || windows

package endpoint

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// newRoot returns a root that does not exist yet. Unlike t.TempDir, it is short
// enough to hold a socket whatever the test is called.
func newRoot(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "h")
	testenv.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "r")
}

// longRoot returns a root of 200 bytes, with accents and spaces.
func longRoot(t *testing.T) string {
	root := newRoot(t) + " é ü ñ "
	return root + strings.Repeat("x", 200-len(root))
}

func newEndpoint(t *testing.T, root string) *Endpoint {
	t.Helper()
	e, err := New(root, "app")
	testenv.Must(t, err)
	return e
}

type server struct {
	*Endpoint
	*Listener
	lock io.Closer
}

func listen(t *testing.T, root string) server {
	t.Helper()
	e := newEndpoint(t, root)
	lock, err := e.Lock()
	testenv.Must(t, err)
	t.Cleanup(func() { lock.Close() })
	l, err := e.Listen()
	testenv.Must(t, err)
	t.Cleanup(func() { l.Close() })
	return server{e, l, lock}
}

// connect returns both ends of a new connection, dialled as another app would.
func connect(t *testing.T, s server) (dialled, accepted *Conn) {
	t.Helper()
	dialled, err := newEndpoint(t, s.root).Dial(t.Context())
	testenv.Must(t, err)
	t.Cleanup(func() { dialled.Close() })
	accepted, err = s.Accept()
	testenv.Must(t, err)
	t.Cleanup(func() { accepted.Close() })
	return dialled, accepted
}

func wantMissing(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("%s exists (%v)", path, err)
	}
}

func TestRoot(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"HOME", "LOCALAPPDATA"} {
		t.Setenv(name, home)
	}
	for _, name := range []string{"XDG_STATE_HOME", "XDG_RUNTIME_DIR", "XDG_DATA_HOME", "TMPDIR"} {
		t.Setenv(name, filepath.Join(home, "ignored"))
	}
	t.Chdir(home)
	for _, c := range []struct{ dir, env, want string }{
		{"", "", filepath.Join(wantStateFolder, "handoff")},
		{"", "env", "env"},
		{"given", "env", "given"},
	} {
		t.Setenv("HANDOFF_DIR", c.env)
		got, err := Root(c.dir)
		if want := filepath.Join(home, c.want); got != want || err != nil {
			t.Errorf("%+v: got %s, %v; want %s", c, got, err, want)
		}
		wantMissing(t, got)
	}
}

func TestNamesCannotLeaveTheRoot(t *testing.T) {
	root := newRoot(t)
	for _, name := range []string{"", "..", "../x", `a\b`, "App", "nul"} {
		if _, err := New(root, name); err == nil {
			t.Errorf("New took %q", name)
		}
		if _, err := DataDir(root, name); err == nil {
			t.Errorf("DataDir took %q", name)
		}
	}
	wantMissing(t, root)
}

func TestLookingCreatesNothing(t *testing.T) {
	root := newRoot(t)
	e := newEndpoint(t, root)
	_, err := e.Dial(t.Context())
	testenv.WantError(t, err, handoff.ErrNotRunning, e.addressPath())
	if names, err := Names(root); len(names) > 0 || err != nil {
		t.Errorf("Names = %v, %v", names, err)
	}
	if drops, err := e.Drops(); len(drops) > 0 || err != nil {
		t.Errorf("Drops = %v, %v", drops, err)
	}
	if _, err := e.Listen(); err == nil {
		t.Error("listened without the lock")
	}
	wantMissing(t, root)
}

func TestNames(t *testing.T) {
	root := newRoot(t)
	for _, name := range []string{"b", "a", "not a name"} {
		testenv.Must(t, os.MkdirAll(filepath.Join(root, "endpoints", name), 0o700))
	}
	testenv.Must(t, os.WriteFile(filepath.Join(root, "endpoints", "file"), nil, 0o600))
	if names, err := Names(root); !slices.Equal(names, []string{"a", "b"}) || err != nil {
		t.Fatalf("got %v, %v", names, err)
	}
}

func TestSecondReceiverIsRefusedAndHarmless(t *testing.T) {
	s := listen(t, newRoot(t))
	for _, e := range []*Endpoint{newEndpoint(t, s.root), s.Endpoint} {
		_, err := e.Lock()
		testenv.WantError(t, err, handoff.ErrInUse, filepath.Join(s.Dir(), "lock"))
	}
	testenv.Must(t, s.Repair())
	connect(t, s)
}

func TestNotRunningAfterClose(t *testing.T) {
	for _, root := range []string{newRoot(t), longRoot(t)} {
		s := listen(t, root)
		connect(t, s)
		testenv.Must(t, s.Close())
		testenv.Must(t, s.lock.Close())
		_, err := s.Dial(t.Context())
		testenv.WantError(t, err, handoff.ErrNotRunning, s.Dir())
		connect(t, listen(t, root))
	}
}

func TestUnusableAddressIsNeverDialled(t *testing.T) {
	s := listen(t, newRoot(t))
	good := s.current().address()
	for _, text := range []string{"", "\n", "sock\n", good + "\nmore\n", good + "\x1b[2J", good + strings.Repeat("/", 1<<20)} {
		testenv.Must(t, os.WriteFile(s.addressPath(), []byte(text), 0o600))
		_, err := s.Dial(t.Context())
		testenv.WantError(t, err, handoff.ErrNotRunning, s.addressPath()+" holds no usable address")
		testenv.Must(t, s.Repair())
		connect(t, s)
	}
}

func TestRepairPublishesOnlyWhenNeeded(t *testing.T) {
	s := listen(t, newRoot(t))
	testenv.Must(t, os.Remove(s.addressPath()))
	testenv.Must(t, s.Repair())
	connect(t, s)

	// No new address could be written now.
	testenv.Must(t, os.MkdirAll(filepath.Join(s.addressPath()+".tmp", "in the way"), 0o700))
	testenv.Must(t, s.Repair())
	_, err := os.Stat(filepath.Join(s.addressPath()+".tmp", "in the way"))
	testenv.Must(t, err)
}

func TestDialHeedsItsContext(t *testing.T) {
	s := listen(t, newRoot(t))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Dial(ctx)
	testenv.WantError(t, err, context.Canceled, "")
}
