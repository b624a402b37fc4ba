package endpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net"
	"regexp"
	"sync"

	"golang.org/x/sys/windows"

	"github.com/localhandoff/handoff/internal/fault"
	"github.com/localhandoff/handoff/internal/files"
)

// localPipe matches a pipe on this machine, and nothing that Windows would
// rewrite into another path, as it does with ".." and "/".
var localPipe = regexp.MustCompile(`^\\\\\.\\pipe\\[^\\/. ][^\\/]*$`)

func validAddress(address string) bool { return localPipe.MatchString(address) && isPlainLine(address) }

// isRefused is for a pipe whose last instance is closing. One that is gone is simply missing.
func isRefused(err error) bool { return isHangUp(err) }

// isBusy reports whether every instance of the pipe has a client.
func isBusy(err error) bool { return errors.Is(err, windows.ERROR_PIPE_BUSY) }

func dial(_ context.Context, address string) (*Conn, error) {
	name, err := windows.UTF16PtrFromString(address)
	if err != nil {
		return nil, err
	}
	// At this level the server can learn who we are, but cannot act as us.
	const flags = windows.FILE_FLAG_OVERLAPPED | windows.SECURITY_SQOS_PRESENT | windows.SECURITY_IDENTIFICATION
	h, err := windows.CreateFile(name, windows.GENERIC_READ|windows.GENERIC_WRITE, 0, nil, windows.OPEN_EXISTING, flags, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: address, Err: err}
	}
	if err := files.CheckOwner(address, h); err != nil {
		windows.CloseHandle(h)
		return nil, err
	}
	return admit(h, address, windows.GetNamedPipeServerProcessId)
}

// A pipe always has one instance waiting, so its name is never free for another
// user to take, and a client never finds it missing.
type pipe struct {
	name, addressPath string
	connects          *overlappedIO

	mu      sync.Mutex     // held for the whole of accept
	waiting windows.Handle // 0 after close
}

// bind makes a pipe under a name that nobody could have guessed and taken first.
func bind(e *Endpoint) (binding, error) {
	p := &pipe{name: `\\.\pipe\handoff-` + e.name + "-" + rand.Text(), addressPath: e.addressPath()}
	var err error
	p.connects, err = newOverlappedIO()
	if err != nil {
		return nil, p.failed("listen on", err)
	}
	p.waiting, err = p.newInstance(windows.FILE_FLAG_FIRST_PIPE_INSTANCE)
	if err != nil {
		p.connects.close()
		return nil, p.failed("listen on", err)
	}
	return p, nil
}

func (p *pipe) newInstance(flags uint32) (windows.Handle, error) {
	name, err := windows.UTF16PtrFromString(p.name)
	if err != nil {
		return 0, err
	}
	attributes, err := files.UserOnly(false)
	if err != nil {
		return 0, err
	}
	return windows.CreateNamedPipe(name, flags|windows.PIPE_ACCESS_DUPLEX|windows.FILE_FLAG_OVERLAPPED,
		windows.PIPE_TYPE_BYTE|windows.PIPE_READMODE_BYTE|windows.PIPE_REJECT_REMOTE_CLIENTS,
		windows.PIPE_UNLIMITED_INSTANCES, bufferSize, bufferSize, 0, attributes)
}

func (p *pipe) failed(op string, err error) error {
	return fault.Classify(&fs.PathError{Op: op, Path: p.name, Err: err})
}

func (p *pipe) address() string { return p.name }
func (p *pipe) reachable() bool { return true }

func (p *pipe) accept() (*Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == 0 {
		return nil, net.ErrClosed
	}
	var next windows.Handle
	err := p.awaitClient()
	if err == nil {
		next, err = p.newInstance(0)
	}
	if err != nil {
		_ = windows.DisconnectNamedPipe(p.waiting) // so that it can wait again
		return nil, p.failed("accept on", err)
	}
	connected := p.waiting
	p.waiting = next
	return admit(connected, p.name, windows.GetNamedPipeClientProcessId)
}

func (p *pipe) awaitClient() error {
	_, err := p.connects.call(p.waiting, func(overlapped *windows.Overlapped) error {
		return windows.ConnectNamedPipe(p.waiting, overlapped)
	})
	// The client came before the call, or has even left. What it wrote can still be read.
	if errors.Is(err, windows.ERROR_PIPE_CONNECTED) || errors.Is(err, windows.ERROR_NO_DATA) {
		return nil
	}
	return err
}

func (p *pipe) close(locked bool) error {
	// While a connection lingers the pipe would seem busy, not gone.
	if locked {
		_ = files.Remove(p.addressPath)
	}
	p.connects.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	err := windows.CloseHandle(p.waiting)
	p.waiting = 0
	return err
}
