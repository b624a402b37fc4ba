package receiver

import (
	"context"
	"errors"
	"io"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/link"
	"github.com/localhandoff/handoff/wire"
)

// messageOverhead is roughly what a parsed message costs beyond its frame.
const messageOverhead = 160

// A burst is the messages that one read brought.
type burst struct {
	messages []hashed
	size     int
}

// A connection has a goroutine that reads, parses and hashes, and one that steps
// its stream and writes the answers. So the next burst is ready by the time that a commit ends.
type connection struct {
	link    *link.Link
	share   *share
	bursts  chan burst
	readErr error // set before bursts is closed
	out     []byte
}

func (r *Receiver) converse(conn *endpoint.Conn) {
	ctx, cancel := context.WithCancel(r.inbox.life)
	c := &connection{link: link.New(ctx, conn), share: r.memory.newShare(), bursts: make(chan burst, 32)}
	go func() {
		defer close(c.bursts)
		c.readErr = c.read(ctx)
	}()
	var err error
	defer func() {
		cancel()
		c.link.Close(err)
		for range c.bursts { // waits for the reader
		}
		c.share.park(false)
		c.share.add(-c.share.held)
	}()
	err = c.serve(r, conn.PID)
	if failure := r.inbox.store.Err(); failure != nil {
		err = wire.Errorf(wire.Unavailable, "%v", failure)
	} else if err != nil && !errors.Is(err, io.EOF) && !r.inbox.shuttingDown() {
		r.inbox.log.Warn("a connection ended badly", "pid", conn.PID, "error", err)
	}
}

func (c *connection) read(ctx context.Context) error {
	hello, err := c.link.Greeting(wire.MaxHello)
	if err != nil {
		return err
	}
	c.bursts <- burst{messages: []hashed{hash(hello)}}
	for {
		size, err := c.link.Size()
		if err != nil {
			return err
		}
		if !c.share.take(ctx, size) {
			return ctx.Err()
		}
		b, err := c.readBurst(size)
		c.share.add(b.size - size)
		c.bursts <- b
		if err != nil {
			return err
		}
	}
}

// readBurst reads the next frame, and those that have arrived with it.
func (c *connection) readBurst(size int) (b burst, err error) {
	for {
		m, err := c.link.Read()
		if err != nil {
			return b, err
		}
		b.messages = append(b.messages, hash(m))
		b.size += size + messageOverhead
		if !c.link.Ready() {
			return b, nil
		}
		if size, err = c.link.Size(); err != nil {
			return b, err
		}
	}
}

func (c *connection) next(ctx context.Context) (burst, error) {
	select {
	case b, open := <-c.bursts:
		if !open {
			return b, c.readErr
		}
		return b, nil
	case <-ctx.Done():
		return burst{}, ctx.Err()
	}
}

func (c *connection) serve(r *Receiver, pid int) error {
	first, err := c.next(r.inbox.life)
	if err != nil {
		return err
	}
	s, welcome, err := r.greet(first.messages[0].message)
	if err != nil {
		if _, ok := errors.AsType[*wire.Error](err); !ok {
			err = wire.Errorf(wire.Unavailable, "%v", err)
		}
		return err
	}
	s.pid = pid
	defer s.end()
	if err := c.link.Send(welcome); err != nil {
		return err
	}
	for {
		b, err := c.next(r.inbox.life)
		if err != nil {
			return err
		}
		for len(c.bursts) > 0 {
			more := <-c.bursts
			b.messages = append(b.messages, more.messages...)
			b.size += more.size
		}
		if err := c.answer(s, b); err != nil {
			return err
		}
	}
}

func (c *connection) answer(s *stream, b burst) error {
	s.add(b.messages)
	for !s.isEmpty() {
		if err := s.inbox.life.Err(); err != nil {
			return err
		}
		c.share.park(s.stage() == callDue)
		answers, stepErr := s.step(s.inbox.life)
		if err := errors.Join(stepErr, c.write(answers)); err != nil {
			return err
		}
	}
	c.share.park(false)
	c.share.add(-b.size)
	return nil
}

func (c *connection) write(answers []wire.Result) error {
	if len(answers) == 0 {
		return nil
	}
	messages := make([]wire.Message, len(answers))
	for i := range answers {
		messages[i] = &answers[i]
	}
	frames, err := wire.Append(c.out[:0], messages...)
	if err != nil {
		return err
	}
	if cap(frames) <= maxAnswerBytes {
		c.out = frames
	}
	return c.link.Write(frames, wire.FrameTimeout)
}
