package conformance

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/localhandoff/handoff/wire"
)

// A link is the suite's end of a connection.
type link struct {
	t    *trial
	conn net.Conn
	// in is closed at the end of the stream. It holds no frames, so that a case
	// which stops taking them also stops reading.
	in   chan []byte
	last []byte // the frame taken last
}

func (t *trial) newLink(conn net.Conn) *link {
	c := &link{t: t, conn: conn, in: make(chan []byte)}
	context.AfterFunc(t.ctx, func() { conn.Close() })
	go func() {
		defer close(c.in)
		for {
			frame := make([]byte, 4)
			if _, err := io.ReadFull(conn, frame); err != nil {
				return
			}
			// A length that is too large is passed on alone, for decode to refuse.
			if size := binary.BigEndian.Uint32(frame); size <= wire.MaxFrame {
				frame = append(frame, make([]byte, size)...)
			}
			if _, err := io.ReadFull(conn, frame[4:]); err != nil {
				return
			}
			select {
			case c.in <- frame:
			case <-t.ctx.Done():
				return
			}
		}
	}()
	return c
}

// decode logs a frame that the implementation wrote, which must be a valid one.
func (t *trial) decode(source string, frame []byte) wire.Message {
	t.log("%s %s", source, describe(frame))
	m, err := wire.Decode(frame[4:])
	t.check("F11", err == nil, "it wrote a frame that must be refused: %v", err)
	return m
}

// take turns what came from c.in into a message, or nil for the end.
func (c *link) take(frame []byte) wire.Message {
	if frame == nil {
		c.t.log("< closed")
		return nil
	}
	c.last = frame
	return c.t.decode("<", frame)
}

func (c *link) send(messages ...wire.Message) { c.write(frames(messages...)) }

// write ignores errors: the peer may rightly have hung up, and the next read shows it.
func (c *link) write(data []byte) {
	for _, frame := range split(data) {
		c.t.log("> %s", describe(frame))
	}
	_, _ = c.conn.Write(data)
}

// dribble writes one byte at a time, but hurries on a machine so slow that a
// frame could run into its time limit.
func (c *link) dribble(messages ...wire.Message) {
	for _, m := range messages {
		frame := frames(m)
		c.t.log("> byte by byte: %s", describe(frame))
		for began := time.Now(); len(frame) > 1 && time.Since(began) < time.Second; frame = frame[1:] {
			_, _ = c.conn.Write(frame[:1])
			c.t.sleep(time.Millisecond)
		}
		_, _ = c.conn.Write(frame)
	}
}

func (c *link) close() {
	c.t.log("> closed")
	c.conn.Close()
}

// read returns the next message, or nil at the end of the stream.
func (c *link) read(rules, what string) wire.Message {
	t := c.t
	t.cite(rules)
	select {
	case frame := <-c.in:
		if t.ctx.Err() == nil {
			return c.take(frame)
		}
	case call := <-t.adapter.events:
		t.fail(rules, "the handler was called for %q, where %s was due", call.Text, what)
	case <-t.ctx.Done():
	}
	t.timedOut(rules, what)
	return nil
}

// expect reads the next message, which must be an M.
func expect[M wire.Message](c *link, rules string) (m M) {
	got := c.read(rules, m.Type())
	c.t.check(rules, got != nil, "the connection ended where %s was due", m.Type())
	m, ok := got.(M)
	c.t.check(rules, ok, "%s came where %s was due", got.Type(), m.Type())
	return m
}

func (c *link) checkDeterministic() {
	c.t.check("F2", isDeterministic(c.last), "the last frame is not in deterministic encoding: %x", c.last)
}
