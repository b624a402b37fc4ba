//go:build linux || darwin || freebsd

package endpoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/fault"
	"github.com/localhandoff/handoff/internal/files"
)

const (
	socketName = "sock"
	// maxSocketPath is in bytes, and leaves room for the closing NUL.
	maxSocketPath = len(syscall.RawSockaddrUnix{}.Path) - 1
)

// validAddress takes only absolute paths. Go would read a leading @ as a name
// in Linux's abstract space, which has no owners.
func validAddress(address string) bool {
	return filepath.IsAbs(address) && len(address) <= maxSocketPath && isPlainLine(address)
}

func isRefused(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOTSOCK) || errors.Is(err, syscall.ECONNRESET)
}

// isBusy reports whether the listener's backlog is full.
func isBusy(err error) bool { return errors.Is(err, syscall.EAGAIN) }

func dial(ctx context.Context, address string) (*Conn, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "unix", address)
	if err != nil {
		return nil, err
	}
	return admit(conn.(*net.UnixConn), address)
}

// admit returns conn if its peer is this user, and otherwise closes it.
func admit(conn *net.UnixConn, address string) (*Conn, error) {
	var uid uint32
	var pid int
	raw, err := conn.SyscallConn()
	if err == nil {
		if controlErr := raw.Control(func(fd uintptr) { uid, pid, err = peerOf(int(fd)) }); controlErr != nil {
			err = controlErr
		}
	}
	if err != nil {
		conn.Close()
		if errors.Is(err, syscall.ENOTCONN) {
			err = errPeerGone
		}
		return nil, fmt.Errorf("identify the peer on %s: %w", address, err)
	}
	if self := uint32(os.Geteuid()); uid != self {
		conn.Close()
		return nil, fmt.Errorf("%w: the peer on %s runs as user %d, and this process as user %d", handoff.ErrPermission, address, uid, self)
	}
	// Linux clamps a size above its limit; the BSDs refuse it.
	for _, set := range []func(int) error{conn.SetReadBuffer, conn.SetWriteBuffer} {
		size := bufferSize
		for size >= 1<<16 && set(size) != nil {
			size /= 2
		}
	}
	return &Conn{Conn: conn, PID: pid, hasHungUp: func() bool { return hasHungUp(raw) }}, nil
}

type socket struct {
	listener  *net.UnixListener
	path      string
	info      fs.FileInfo
	temporary bool // its folder was made for it alone
}

// bind listens in the endpoint's folder or, if the path is too long or the file
// system has no sockets, in a new temporary one. The caller holds the lock.
func bind(e *Endpoint) (binding, error) {
	e.clearTemporary()
	s, err := bindPath(filepath.Join(e.dir, socketName))
	if err == nil {
		return s, nil
	}
	// TMPDIR may itself be too long, missing, or relative.
	for _, parent := range []string{os.TempDir(), "/tmp"} {
		dir, tempErr := os.MkdirTemp(parent, e.temporaryPrefix())
		if tempErr == nil {
			s, tempErr = bindPath(filepath.Join(dir, socketName))
			if tempErr == nil {
				s.temporary = true
				return s, nil
			}
			os.Remove(dir)
		}
		err = fmt.Errorf("%w; %w", err, tempErr)
	}
	return nil, fmt.Errorf("receiver %s has no place for its socket: %w", e.name, fault.Classify(err))
}

func bindPath(path string) (*socket, error) {
	if !validAddress(path) {
		return nil, fmt.Errorf("%q is not an absolute path of at most %d bytes of plain text", path, maxSocketPath)
	}
	if err := files.Remove(path); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	// Go unlinks by name, and the name may by then be a successor's.
	listener.SetUnlinkOnClose(false)
	s := &socket{listener: listener, path: path}
	// Until the mode is set, the private folder keeps others out.
	if err = os.Chmod(path, 0o600); err == nil {
		s.info, err = os.Lstat(path)
	}
	if err != nil {
		listener.Close()
		os.Remove(path)
		return nil, err
	}
	return s, nil
}

// temporaryPrefix marks a temporary folder as this endpoint's. A random part follows it.
func (e *Endpoint) temporaryPrefix() string {
	sum := sha256.Sum256([]byte(e.dir))
	return fmt.Sprintf("handoff-%x-", sum[:6])
}

// clearTemporary removes the temporary socket of a receiver that crashed. Being
// named in the address file is not enough, since a copied root names the live
// socket of the original: the folder must also bear this endpoint's mark.
func (e *Endpoint) clearTemporary() {
	address, err := e.readAddress()
	dir, name := filepath.Split(address)
	if err != nil || name != socketName || !strings.HasPrefix(filepath.Base(dir), e.temporaryPrefix()) {
		return
	}
	if isOwn(filepath.Clean(dir), fs.ModeDir) && isOwn(address, fs.ModeSocket) {
		os.Remove(address)
		os.Remove(dir)
	}
}

func isOwn(path string, kind fs.FileMode) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == kind && info.Sys().(*syscall.Stat_t).Uid == uint32(os.Geteuid())
}

func (s *socket) address() string { return s.path }

func (s *socket) accept() (*Conn, error) {
	conn, err := s.listener.AcceptUnix()
	if err != nil {
		return nil, err
	}
	return admit(conn, s.path)
}

func (s *socket) reachable() bool {
	now, err := os.Lstat(s.path)
	return err == nil && os.SameFile(now, s.info)
}

func (s *socket) close(locked bool) error {
	if (locked || s.temporary) && s.reachable() {
		os.Remove(s.path)
	}
	if s.temporary {
		os.Remove(filepath.Dir(s.path))
	}
	return s.listener.Close()
}
