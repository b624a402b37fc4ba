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

// A burst is the messages that one read brought, and the memory that is reserved for them.
type burst struct {
	messages    []hashed
	reservation reservation
}

// A connection has a goroutine that reads, parses and hashes, and one that steps
// its stream and writes the answers. So the next burst is ready by the time that a commit ends.
type connection struct {
	pid     int
	hangUp  *hangUpWatch
	link    *link.Link
	slot    *slot
	account *account
	bursts  chan burst
	readErr error // set before bursts is closed

	stream    *stream   // nil until hello has been read
	workBegan time.Time // on the bursts in hand
}

// serveConnection runs a connection, and gives up its slot.
func (r *Receiver) serveConnection(conn *endpoint.Conn, slot *slot) {
	ctx, cancel := context.WithCancel(r.inbox.life)
	c := &connection{
		pid:     conn.PID,
		link:    link.New(ctx, conn),
		hangUp:  &hangUpWatch{conn: conn, hungUp: make(chan struct{})},
		slot:    slot,
		account: r.memory.newAccount(),
		bursts:  make(chan burst, 32),
	}
	go func() {
		c.readErr = c.read(ctx)
		close(c.bursts)
		c.hangUp.watch(ctx)
	}()

	err := c.greet(r)
	for err == nil {
		err = c.answerNext(r.inbox.life)
	}
	if failure := r.inbox.store.Err(); failure != nil {
		err = wire.Errorf(wire.Unavailable, "%v", failure)
	} else if !isOrdinaryEnd(err) && !r.inbox.shuttingDown() {
		r.inbox.log.Warn("a connection ended badly", "pid", conn.PID, "error", err)
	}
	cancel()
	c.link.Close(err)
	for b := range c.bursts { // waits for the reader
		c.account.release(&b.reservation)
	}
	slot.leave()
	if c.stream != nil {
		c.stream.end() // last, since it may wait for the write lock
	}
}

func isOrdinaryEnd(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, store.ErrWithdrawn) || errors.Is(err, errMakingRoom)
}

func (c *connection) read(ctx context.Context) error {
	hello, err := c.link.Greeting(wire.MaxHello)
	if err != nil {
		return err
	}
	c.slot.burstBegins()
	c.bursts <- burst{messages: []hashed{hash(hello)}}
	for {
		size, err := c.link.Size()
		if err != nil {
			return err
		}
		c.slot.burstBegins()
		var b burst
		if !c.account.tryTake(&b.reservation, size) {
			c.hangUp.during(ctx, func() { b.reservation, err = c.account.take(ctx, size) })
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
		if err != nil || !c.account.tryTake(&b.reservation, size) {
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
	case <-c.slot.mustLeave:
		return burst{}, errMakingRoom
	case <-ctx.Done():
		return burst{}, ctx.Err()
	}
}

// greet answers hello. If that was good, the connection has a stream even after an error.
func (c *connection) greet(r *Receiver) error {
	first, err := c.next(r.inbox.life)
	if err != nil {
		return err
	}
	defer c.slot.answered(1)
	s, welcome, err := r.greet(c, first.messages[0].message)
	if err != nil {
		if _, ok := errors.AsType[*wire.Error](err); !ok {
			err = wire.Errorf(wire.Unavailable, "%v", err)
		}
		return err
	}
	c.stream = s
	s.pid = c.pid
	s.settleLater()
	return c.link.Send(welcome)
}

// answerNext waits for a burst, and answers all that have come by then.
func (c *connection) answerNext(ctx context.Context) error {
	b, err := c.next(ctx)
	if err != nil {
		return err
	}
	defer c.account.release(&b.reservation)
	count := 1
	for ; len(c.bursts) > 0; count++ {
		more := <-c.bursts
		b.messages = append(b.messages, more.messages...)
		b.reservation.bytes += more.reservation.bytes // only the first burst can have anything from a pool
	}
	defer c.slot.answered(count)

	c.workBegan = time.Now()
	for answers, stepErr := range c.stream.answer(ctx, &b) {
		writeErr := c.write(answers)
		if err := errors.Join(stepErr, writeErr); err != nil {
			return err
		}
		if len(answers) > 0 && c.slot.mustYield() {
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

// The rest makes a connection a [source]. Only a sender with an outbox withdraws by
// hanging up, since any other might never send its operations again.

func (c *connection) hasWithdrawn() bool {
	return c.stream.hasOutbox && c.hangUp.withdraws(c.workBegan)
}

func (c *connection) withdrawal() <-chan struct{} {
	if !c.stream.hasOutbox {
		return nil
	}
	return c.hangUp.hungUp
}

func (c *connection) awaitExternal(call func()) {
	call()
	c.hangUp.lookNow() // the sender has had the length of that call in which to cancel the rest
}
