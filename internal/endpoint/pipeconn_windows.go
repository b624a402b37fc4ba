package endpoint

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

// A pipeConn is a pipe that behaves, errors included, as a socket does. Its
// handle is overlapped, so [os.File] gives it deadlines and a Close that unblocks.
// The file is not embedded because calling its Fd would turn those off.
type pipeConn struct{ file *os.File }

func isHangUp(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA) ||
		errors.Is(err, windows.ERROR_PIPE_NOT_CONNECTED)
}

func (c *pipeConn) Read(b []byte) (int, error) {
	n, err := c.file.Read(b)
	if err != nil && (errors.Is(err, io.EOF) || isHangUp(err)) {
		return n, io.EOF
	}
	return n, c.netError("read", err)
}

func (c *pipeConn) Write(b []byte) (int, error) {
	// The peer would take a write of nothing for the end of the stream.
	if len(b) == 0 {
		return 0, nil
	}
	n, err := c.file.Write(b)
	return n, c.netError("write", err)
}

// Close does not disconnect the pipe, which would discard what the peer has yet to read.
func (c *pipeConn) Close() error { return c.netError("close", c.file.Close()) }

func (c *pipeConn) LocalAddr() net.Addr                { return pipeAddr(c.file.Name()) }
func (c *pipeConn) RemoteAddr() net.Addr               { return c.LocalAddr() }
func (c *pipeConn) SetDeadline(t time.Time) error      { return c.file.SetDeadline(t) }
func (c *pipeConn) SetReadDeadline(t time.Time) error  { return c.file.SetReadDeadline(t) }
func (c *pipeConn) SetWriteDeadline(t time.Time) error { return c.file.SetWriteDeadline(t) }

func (c *pipeConn) netError(op string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, os.ErrClosed) {
		err = net.ErrClosed
	}
	return &net.OpError{Op: op, Net: "pipe", Addr: c.LocalAddr(), Err: err}
}

type pipeAddr string

func (pipeAddr) Network() string  { return "pipe" }
func (a pipeAddr) String() string { return string(a) }
