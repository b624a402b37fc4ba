// Package endpoint is how two apps find each other: the root folder, the
// receiver's lock, the published address, listening and dialling with a check
// of the peer's user, and the drop folder.
//
// The transport is a Unix socket on Linux, macOS and FreeBSD, and a named pipe
// on Windows. Elsewhere the package fails with [errors.ErrUnsupported].
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/wire"
)

const (
	endpointsFolder = "endpoints"
	dataFolder      = "data"

	// bufferSize lets a window of small operations cross in one system call.
	bufferSize = 1 << 20
	// maxAddress is far above the length of any socket's path or pipe's name.
	maxAddress = 1024
	// busyLimit is how long Dial waits for a listener that is not accepting.
	busyLimit = 5 * time.Second
)

// Root returns the absolute path of the root folder: dir, or $HANDOFF_DIR, or
// the system's default. It creates nothing.
func Root(dir string) (string, error) {
	if dir == "" {
		dir = os.Getenv("HANDOFF_DIR")
	}
	if dir == "" {
		var err error
		if dir, err = defaultRoot(); err != nil {
			return "", fmt.Errorf("no folder for Handoff (set HANDOFF_DIR or Config.Dir): %w", err)
		}
	}
	return filepath.Abs(dir)
}

// DataDir makes the private folder for an app's stores, and returns its path.
func DataDir(root, name string) (string, error) {
	if err := wire.CheckName(name); err != nil {
		return "", err
	}
	return makeFolders(root, dataFolder, name)
}

// Names lists the receivers that have a folder under root, running or not, in
// order. It creates nothing.
func Names(root string) ([]string, error) {
	entries, err := readDir(filepath.Join(root, endpointsFolder))
	var names []string
	for _, entry := range entries {
		if entry.IsDir() && wire.CheckName(entry.Name()) == nil {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// readDir lists a folder in name order. A missing folder is empty.
func readDir(dir string) ([]os.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if files.IsMissing(err) {
		return nil, nil
	}
	return entries, files.Classify(err)
}

// makeFolders makes root and a chain of private folders in it, and returns the last.
func makeFolders(root string, chain ...string) (string, error) {
	prepare := files.PrivateDir
	if isShared(root) {
		prepare = files.OwnDir
	}
	if err := prepare(root); err != nil {
		return "", err
	}
	dir := root
	for _, name := range chain {
		dir = filepath.Join(dir, name)
		if err := files.PrivateDir(dir); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// isShared reports whether root has other uses, as /tmp or a home folder has.
// Changing the mode of such a folder would break them.
func isShared(root string) bool {
	info, err := os.Stat(root)
	if err != nil || !info.IsDir() {
		return false
	}
	dir, err := os.Open(root)
	if err != nil {
		return true
	}
	defer dir.Close()
	if info.Mode()&os.ModeSticky != 0 {
		return true
	}
	names, _ := dir.Readdirnames(3)
	for _, name := range names {
		if name != endpointsFolder && name != dataFolder {
			return true
		}
	}
	return false
}

// An Endpoint is one receiver's place under a root. It is safe for concurrent use.
type Endpoint struct {
	root, name, dir string

	mu   sync.Mutex // guards held, and so all binding and unlinking
	held files.Held // nil unless this Endpoint has taken the name

	publishing sync.Mutex // an outbox has one temporary name in the drop folder
}

// New returns the endpoint of the receiver called name. It creates nothing.
func New(root, name string) (*Endpoint, error) {
	if err := wire.CheckName(name); err != nil {
		return nil, err
	}
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	return &Endpoint{root: root, name: name, dir: filepath.Join(root, endpointsFolder, name)}, nil
}

// Dir returns the endpoint's folder, ROOT/endpoints/NAME.
func (e *Endpoint) Dir() string { return e.dir }

func (e *Endpoint) addressPath() string { return filepath.Join(e.dir, "address") }

// A Conn is a connection to a process of the same user.
type Conn struct {
	net.Conn
	PID int // the peer's process, or 0 if the system does not say
}

// Dial connects to the receiver, and sends nothing. It fails with
// [handoff.ErrNotRunning] if nobody listens, and with [handoff.ErrPermission]
// if the listener or its files are another user's. It creates nothing.
func (e *Endpoint) Dial(ctx context.Context) (*Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	address, err := e.readAddress()
	if err != nil {
		return nil, e.dialError(e.addressPath(), err)
	}
	start := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		conn, err := dial(ctx, address)
		if err == nil {
			return conn, nil
		}
		if !isBusy(err) || time.Since(start) > busyLimit {
			return nil, e.dialError(address, err)
		}
		select {
		case <-ctx.Done():
			return nil, e.dialError(address, fmt.Errorf("%s is busy: %w", address, ctx.Err()))
		case <-time.After(pause):
		}
	}
}

func (e *Endpoint) dialError(tried string, err error) error {
	if !files.IsMissing(err) && !isRefused(err) && !errors.Is(err, errPeerGone) {
		return fmt.Errorf("reach receiver %s: %w", e.name, files.Classify(err))
	}
	if filepath.Dir(tried) != e.dir {
		tried += ", the address in " + e.addressPath()
	}
	return fmt.Errorf("receiver %s is %w (tried %s)", e.name, handoff.ErrNotRunning, tried)
}

func (e *Endpoint) readAddress() (string, error) {
	f, err := files.OpenOwn(e.addressPath())
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxAddress))
	if err != nil {
		return "", err
	}
	address := strings.TrimSuffix(strings.TrimSuffix(string(text), "\n"), "\r")
	if !validAddress(address) {
		// A running receiver would have put it right.
		return "", fmt.Errorf("%w: %s holds no usable address", handoff.ErrNotRunning, e.addressPath())
	}
	return address, nil
}

// isPlainLine reports whether s can be a line of the address file, which other
// languages read as text and which error messages quote.
func isPlainLine(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar })
}
