// Package link carries messages over a connection, with the time limits that
// keep a silent or deaf peer from holding it for ever.
package link

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/localhandoff/handoff/wire"
)

// closingWriteTimeout is how long a write may take on a connection that is ending.
const closingWriteTimeout = 250 * time.Millisecond

// buffers are for the frames of one write, so that an idle connection keeps none.
// docs/performance.md has what using them again gains.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

const maxKeptBuffer = 2 << 20

// A Link may have one goroutine that reads and one that writes.
type Link struct {
	conn    net.Conn
	in      *wire.Reader
	limited bool // a read deadline is set

	ending context.Context
	unhook func() bool
}

// New wraps conn. Once ctx ends, writes get only a moment more.
func New(ctx context.Context, conn net.Conn) *Link {
	l := &Link{conn: conn, in: wire.NewReader(conn), ending: ctx}
	l.unhook = context.AfterFunc(ctx, l.shortenWriteDeadline)
	return l
}

func (l *Link) shortenWriteDeadline() {
	_ = l.conn.SetWriteDeadline(time.Now().Add(closingWriteTimeout))
}

func (l *Link) readWithin(d time.Duration) {
	l.limited = true
	_ = l.conn.SetReadDeadline(time.Now().Add(d)) // on a closed connection, the read fails too
}

// Greeting reads the connection's first message, which must come soon.
func (l *Link) Greeting(limit int) (wire.Message, error) {
	l.readWithin(wire.HelloTimeout)
	m, err := l.in.Read(limit)
	return m, timedOut(err, "no greeting came", wire.HelloTimeout)
}

// Ready reports whether a whole frame can be read without blocking.
func (l *Link) Ready() bool { return l.in.Ready() }

// Size waits, for any length of time, for a frame to begin, and returns its length.
func (l *Link) Size() (int, error) {
	if !l.in.Ready() {
		if l.limited {
			l.limited = false
			_ = l.conn.SetReadDeadline(time.Time{})
		}
		if err := l.in.Wait(); err != nil {
			return 0, err
		}
	}
	l.expectRest()
	size, err := l.in.Size(wire.MaxFrame)
	return size, unfinished(err)
}

// Read returns the message whose length [Link.Size] has given.
func (l *Link) Read() (wire.Message, error) {
	l.expectRest()
	m, err := l.in.Read(wire.MaxFrame)
	return m, unfinished(err)
}

func (l *Link) expectRest() {
	if !l.in.Ready() {
		l.readWithin(wire.FrameTimeout)
	}
}

func unfinished(err error) error {
	return timedOut(err, "a frame did not end", wire.FrameTimeout)
}

func timedOut(err error, what string, limit time.Duration) error {
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		return wire.Errorf(wire.Timeout, "%s within %v", what, limit)
	}
	return err
}

// SendAll writes the messages in one piece, and fails if the peer has not taken them within limit.
func (l *Link) SendAll(messages []wire.Message, limit time.Duration) error {
	if len(messages) == 0 {
		return nil
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	frames, err := wire.Append((*buffer)[:0], messages...)
	if err != nil {
		return err
	}
	if cap(frames) <= maxKeptBuffer {
		*buffer = frames
	}
	l.ExtendWrite(limit)
	_, err = l.conn.Write(frames)
	return err
}

// ExtendWrite gives a write that is under way this long from now. Any goroutine may call it.
func (l *Link) ExtendWrite(limit time.Duration) {
	_ = l.conn.SetWriteDeadline(time.Now().Add(limit))
	if l.ending.Err() != nil {
		l.shortenWriteDeadline()
	}
}

// Send writes one message.
func (l *Link) Send(m wire.Message) error { return l.SendAll([]wire.Message{m}, wire.FrameTimeout) }

// Close ends the connection. If cause is a *[wire.Error], the peer is told first.
func (l *Link) Close(cause error) {
	if fault, ok := errors.AsType[*wire.Error](cause); ok {
		l.shortenWriteDeadline()
		_ = wire.Write(l.conn, fault) // the peer may be gone
	}
	l.unhook()
	_ = l.conn.Close()
}
