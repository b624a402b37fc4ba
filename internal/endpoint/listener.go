package endpoint

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/localhandoff/handoff/internal/files"
)

// A binding is one bound socket, or one pipe name.
type binding interface {
	address() string
	// accept returns net.ErrClosed after close.
	accept() (*Conn, error)
	// reachable reports whether address still leads here.
	reachable() bool
	// close removes nothing from the endpoint's folder unless locked is true,
	// since without the lock a successor may have bound there.
	close(locked bool) error
}

// Lock takes the receiver's name, and makes its private folders. It fails at
// once with handoff.ErrInUse if the name is taken. Close the [Listener] first,
// and the lock last.
func (e *Endpoint) Lock() (io.Closer, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.takeLock(); err != nil {
		return nil, err
	}
	return closer(sync.OnceValue(func() error {
		e.mu.Lock()
		defer e.mu.Unlock()
		held := e.held
		e.held = nil
		if held == nil {
			return nil
		}
		return held.Close()
	})), nil
}

type closer func() error

func (c closer) Close() error { return c() }

func (e *Endpoint) takeLock() error {
	if _, err := makeFolders(e.root, endpointsFolder, e.name); err != nil {
		return fmt.Errorf("receiver %s: %w", e.name, err)
	}
	held, err := files.Lock(e.lockPath())
	if err != nil {
		return fmt.Errorf("receiver %s: %w", e.name, err)
	}
	if e.held != nil {
		e.held.Close()
	}
	e.held = held
	return nil
}

// keepLock takes the lock again if its file was deleted, since a lock on a
// deleted file keeps nobody out.
func (e *Endpoint) keepLock() error {
	switch {
	case e.held == nil:
		return errors.New("cannot listen in " + e.dir + " without its lock")
	case e.held.Intact():
		return nil
	}
	return e.takeLock()
}

// A Listener accepts connections from processes of the same user. It is safe
// for concurrent use.
type Listener struct {
	e     *Endpoint
	bound binding // guarded by e.mu; nil after Close
}

// Listen binds, in place of anything that a dead receiver left, and publishes
// the address. The caller must hold [Endpoint.Lock].
func (e *Endpoint) Listen() (*Listener, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.keepLock(); err != nil {
		return nil, err
	}
	bound, err := bind(e)
	if err != nil {
		return nil, err
	}
	if err := e.publish(bound); err != nil {
		_ = bound.close(true)
		return nil, err
	}
	return &Listener{e: e, bound: bound}, nil
}

func (e *Endpoint) isPublished(b binding) bool {
	address, err := e.readAddress()
	return err == nil && address == b.address()
}

func (e *Endpoint) publish(b binding) error {
	// An address that is already right is not written again, so that a receiver
	// can restart on a full disk.
	if e.isPublished(b) {
		return nil
	}
	return files.Publish(e.addressPath()+".tmp", e.addressPath(), []byte(b.address()+"\n"))
}

func (l *Listener) current() binding {
	l.e.mu.Lock()
	defer l.e.mu.Unlock()
	return l.bound
}

// Accept waits for a connection. One from another user is closed before any
// byte is read or written, and gives an error matching handoff.ErrPermission;
// the listener stays usable. After Close the error is [net.ErrClosed].
func (l *Listener) Accept() (*Conn, error) {
	for {
		bound := l.current()
		if bound == nil {
			return nil, net.ErrClosed
		}
		// A closed binding means Close or Repair, and the next round tells which.
		conn, err := bound.accept()
		if errors.Is(err, errPeerGone) {
			return endedConn(), nil
		}
		if !errors.Is(err, net.ErrClosed) {
			return conn, err
		}
	}
}

// errPeerGone means that the peer hung up before the system could say who it was.
var errPeerGone = errors.New("the peer has hung up")

// endedConn stands in for such a peer. None of its bytes may be read, but the
// receiver must see it come and go: that is how a sender announces a drop file.
func endedConn() *Conn {
	near, far := net.Pipe()
	far.Close()
	return &Conn{Conn: near, hasHungUp: func() bool { return true }}
}

// Repair puts back whatever was deleted under the listener: the folders, the
// lock, the socket or the address. It writes nothing if all is well. It fails
// with handoff.ErrInUse, and touches nothing, if another receiver has taken
// the name. Open connections and a waiting Accept go on.
func (l *Listener) Repair() error {
	e := l.e
	e.mu.Lock()
	defer e.mu.Unlock()
	if l.bound == nil {
		return net.ErrClosed
	}
	if err := e.keepLock(); err != nil {
		return err
	}
	if !l.bound.reachable() {
		bound, err := bind(e)
		if err != nil {
			return err
		}
		_ = l.bound.close(false)
		l.bound = bound
	}
	return e.publish(l.bound)
}

// Close stops listening, and may be called again. It leaves open the
// connections already accepted.
func (l *Listener) Close() error {
	e := l.e
	e.mu.Lock()
	defer e.mu.Unlock()
	bound := l.bound
	l.bound = nil
	if bound == nil {
		return nil
	}
	return bound.close(e.held != nil && e.held.Intact())
}
