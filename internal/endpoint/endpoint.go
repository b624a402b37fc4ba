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
	"github.com/localhandoff/handoff/internal/fault"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

const (
	// bufferSize lets a window of small operations cross in one system call.
	bufferSize = 1 << 20
	// maxAddress is far above the length of any socket's path or pipe's name.
	maxAddress = 1024
	// busyLimit is how long Dial waits for a listener that is not accepting.
	busyLimit = 5 * time.Second
)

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

func (e *Endpoint) lockPath() string { return filepath.Join(e.dir, "lock") }

// NeverRan reports whether no receiver has ever taken this name, as is so for a
// misspelt one. A receiver that has run leaves its lock file.
func (e *Endpoint) NeverRan() bool {
	_, err := os.Lstat(e.lockPath())
	return files.IsMissing(err)
}

// A Conn is a connection to a process of the same user.
type Conn struct {
	net.Conn
	PID int // the peer's process, or 0 if the system does not say

	hasHungUp func() bool
}

// HasHungUp reports whether the peer has closed the whole connection, and not just its
// half, even if some of what it wrote is unread. It does not wait.
func (c *Conn) HasHungUp() bool { return c.hasHungUp() }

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
	backoff := wait.Backoff{First: time.Millisecond, Max: 40 * time.Millisecond}
	for {
		conn, err := dial(ctx, address)
		if err == nil {
			return conn, nil
		}
		if !isBusy(err) || time.Since(start) > busyLimit {
			return nil, e.dialError(address, err)
		}
		if !wait.Sleep(ctx, backoff.Next()) {
			return nil, e.dialError(address, fmt.Errorf("%s is busy: %w", address, ctx.Err()))
		}
	}
}

func (e *Endpoint) dialError(tried string, err error) error {
	if !files.IsMissing(err) && !isRefused(err) && !errors.Is(err, errPeerGone) {
		return fmt.Errorf("reach receiver %s: %w", e.name, fault.Classify(err))
	}
	if filepath.Dir(tried) != e.dir {
		tried += ", the address in " + e.addressPath()
	}
	if e.NeverRan() {
		return fmt.Errorf("receiver %s is %w, and has never run here (tried %s)", e.name, handoff.ErrNotRunning, tried)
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
