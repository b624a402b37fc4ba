package endpoint

import (
	"cmp"
	"errors"
	"io"
	"net"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/windows"
)

// A pipeConn is a pipe that behaves, errors included, as a socket does. It is no
// [os.File], because in Go 1.27 a read and a write at once race on a file's offset.
type pipeConn struct {
	pipe          windows.Handle
	name          pipeAddr
	reads, writes *overlappedIO
	closed        atomic.Bool
}

// newPipeConn takes over a connected, overlapped pipe, unless it fails.
func newPipeConn(pipe windows.Handle, name string) (*pipeConn, error) {
	reads, err := newOverlappedIO()
	if err != nil {
		return nil, err
	}
	writes, err := newOverlappedIO()
	if err != nil {
		reads.close()
		return nil, err
	}
	return &pipeConn{pipe: pipe, name: pipeAddr(name), reads: reads, writes: writes}, nil
}

func isHangUp(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA) ||
		errors.Is(err, windows.ERROR_PIPE_NOT_CONNECTED)
}

func (c *pipeConn) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	n, err := c.transfer(c.reads, windows.ReadFile, b)
	if isHangUp(err) || (n == 0 && err == nil) {
		return n, io.EOF
	}
	return n, c.netError("read", err)
}

func (c *pipeConn) Write(b []byte) (int, error) {
	// The peer would take a write of nothing for the end of the stream.
	if len(b) == 0 {
		return 0, nil
	}
	n, err := c.transfer(c.writes, windows.WriteFile, b)
	if n < len(b) && err == nil {
		err = io.ErrShortWrite
	}
	return n, c.netError("write", err)
}

// A transferFunc is [windows.ReadFile] or [windows.WriteFile].
type transferFunc func(windows.Handle, []byte, *uint32, *windows.Overlapped) error

func (c *pipeConn) transfer(direction *overlappedIO, start transferFunc, b []byte) (int, error) {
	// The system goes on using the buffer after start has returned.
	var pinner runtime.Pinner
	pinner.Pin(&b[0])
	defer pinner.Unpin()
	return direction.call(c.pipe, func(overlapped *windows.Overlapped) error {
		return start(c.pipe, b, new(uint32), overlapped)
	})
}

// Close does not disconnect the pipe, which would discard what the peer has yet to read.
func (c *pipeConn) Close() error {
	if c.closed.Swap(true) {
		return c.netError("close", net.ErrClosed)
	}
	c.reads.close()
	c.writes.close()
	return c.netError("close", windows.CloseHandle(c.pipe))
}

func (c *pipeConn) LocalAddr() net.Addr  { return c.name }
func (c *pipeConn) RemoteAddr() net.Addr { return c.name }

func (c *pipeConn) SetDeadline(t time.Time) error {
	return cmp.Or(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *pipeConn) SetReadDeadline(t time.Time) error {
	return c.netError("set", c.reads.setDeadline(t))
}

func (c *pipeConn) SetWriteDeadline(t time.Time) error {
	return c.netError("set", c.writes.setDeadline(t))
}

func (c *pipeConn) netError(op string, err error) error {
	if err == nil {
		return nil
	}
	return &net.OpError{Op: op, Net: "pipe", Addr: c.name, Err: err}
}

type pipeAddr string

func (pipeAddr) Network() string  { return "pipe" }
func (a pipeAddr) String() string { return string(a) }
