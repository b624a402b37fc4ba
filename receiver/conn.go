package receiver

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/link"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// A burst is the messages that one read brought, and the room that they take.
type burst struct {
	messages []hashed
	room     room
}

// A connection has a goroutine that reads, parses and hashes, and one that steps
// its stream and writes the answers. So the next burst is ready by the time that a commit ends.
type connection struct {
	pid     int
	hangUp  *hangUpWatch
	link    *link.Link
	place   *place
	share   *share
	bursts  chan burst
	readErr error // set before bursts is closed

	answering time.Time // when work on the bursts in hand began
}

// converse runs a connection, and gives up its place.
func (r *Receiver) converse(conn *endpoint.Conn, place *place) {
	ctx, cancel := context.WithCancel(r.inbox.life)
	c := &connection{
		pid:    conn.PID,
		link:   link.New(ctx, conn),
		hangUp: &hangUpWatch{conn: conn, hungUp: make(chan struct{})},
		place:  place,
		share:  r.memory.newShare(),
		bursts: make(chan burst, 32),
	}
	go func() {
		c.readErr = c.read(ctx)
		close(c.bursts)
		c.hangUp.watch(ctx)
	}()

	s, err := c.greet(r)
	if s != nil {
		defer s.end() // last, since it may wait for the write lock
	}
	for err == nil {
		err = c.answerNext(s)
	}
	if failure := r.inbox.store.Err(); failure != nil {
		err = wire.Errorf(wire.Unavailable, "%v", failure)
	} else if !isOrdinaryEnd(err) && !r.inbox.shuttingDown() {
		r.inbox.log.Warn("a connection ended badly", "pid", conn.PID, "error", err)
	}
	if s != nil {
		s.discardUnstarted() // their room has been released
	}
	cancel()
	c.link.Close(err)
	for b := range c.bursts { // waits for the reader
		c.share.release(&b.room)
	}
	place.leave()
}

func isOrdinaryEnd(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, store.ErrWithdrawn) || errors.Is(err, errMakingRoom)
}

func (c *connection) read(ctx context.Context) error {
	hello, err := c.link.Greeting(wire.MaxHello)
	if err != nil {
		return err
	}
	c.place.burstBegins()
	c.bursts <- burst{messages: []hashed{hash(hello)}}
	for {
		size, err := c.link.Size()
		if err != nil {
			return err
		}
		c.place.burstBegins()
		var b burst
		if !c.share.tryTake(&b.room, size) {
			c.hangUp.during(ctx, func() { b.room, err = c.share.take(ctx, size) })
		}
		if err != nil {
			return err
		}
		err = c.readBurst(&b)
		select {
		case c.bursts <- b:
		default:
			c.hangUp.during(ctx, func() { c.bursts <- b })
		}
		if err != nil {
			return err
		}
	}
}

// readBurst reads the next frame, and those that have arrived with it, as far as there is room.
func (c *connection) readBurst(b *burst) error {
	for {
		m, err := c.link.Read()
		if err != nil {
			return err
		}
		b.messages = append(b.messages, hash(m))
		if !c.link.Ready() {
			return nil
		}
		size, err := c.link.Size()
		if err != nil || !c.share.tryTake(&b.room, size) {
			return err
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
	case <-c.place.mustLeave:
		return burst{}, errMakingRoom
	case <-ctx.Done():
		return burst{}, ctx.Err()
	}
}

// greet returns a stream if hello was good, even with an error.
func (c *connection) greet(r *Receiver) (*stream, error) {
	first, err := c.next(r.inbox.life)
	if err != nil {
		return nil, err
	}
	defer c.place.answered(1)
	s, welcome, err := r.greet(first.messages[0].message)
	if err != nil {
		if _, ok := errors.AsType[*wire.Error](err); !ok {
			err = wire.Errorf(wire.Unavailable, "%v", err)
		}
		return nil, err
	}
	s.pid = c.pid
	if s.hasOutbox { // any other sender might never send its operations again
		s.withdrawn = func() bool { return c.hangUp.withdraws(c.answering) }
		s.hungUp = c.hangUp.hungUp
	}
	s.settleLater()
	return s, c.link.Send(welcome)
}

// answerNext waits for a burst, and answers all that have come by then.
func (c *connection) answerNext(s *stream) error {
	b, err := c.next(s.inbox.life)
	if err != nil {
		return err
	}
	defer c.share.release(&b.room)
	count := 1
	for ; len(c.bursts) > 0; count++ {
		more := <-c.bursts
		b.messages = append(b.messages, more.messages...)
		b.room.bytes += more.room.bytes // only one that came to an empty share can have waited
	}
	defer c.place.answered(count)
	c.answering = time.Now()
	s.add(b.messages)
	return c.answer(s, &b.room)
}

func (c *connection) answer(s *stream, room *room) error {
	defer s.rest()
	for !s.isEmpty() {
		if err := s.inbox.life.Err(); err != nil {
			return err
		}
		if s.stage() == callDue {
			s.callExternal()
			c.hangUp.lookNow() // the sender has had the length of that call in which to cancel the rest
		}
		answers, stepErr := s.step(s.inbox.life)
		if len(answers) > 0 || s.stage() == callDue {
			room.leavePool()
		}
		if err := errors.Join(stepErr, c.write(answers)); err != nil {
			return err
		}
		if len(answers) > 0 && c.place.givesWay() {
			return errMakingRoom
		}
	}
	return nil
}

func (c *connection) write(answers []wire.Result) error {
	messages := make([]wire.Message, len(answers))
	for i := range answers {
		messages[i] = &answers[i]
	}
	return c.link.SendAll(messages, wire.FrameTimeout)
}
