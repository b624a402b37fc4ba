package sender

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/wire"
)

// A receiver's last above this would soon use up the stamps.
const maxLast = 1<<52 + 1<<51

// hello stores the answers first. If the receiver has been restored since it
// gave them, settled is what reveals that.
func (s *Sender) hello(ctx context.Context) (*wire.Hello, error) {
	if err := s.record(ctx); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return &wire.Hello{Versions: []uint64{wire.Version}, From: s.config.Name, To: s.config.To, Outbox: s.identity[:], Settled: s.stored.settled}, nil
}

func (c *connection) greet(ctx context.Context, hello *wire.Hello) error {
	if err := c.link.Send(hello); err != nil {
		return err
	}
	c.settled = hello.Settled
	m, err := c.link.Greeting(wire.MaxFrame)
	if fault, ok := errors.AsType[*wire.Error](err); ok && fault.Code == wire.Timeout {
		return fmt.Errorf("%w; has it called Serve, or is a handler stuck?", err)
	}
	if err != nil {
		return err
	}
	welcome, ok := m.(*wire.Welcome)
	switch {
	case !ok:
		return unexpected(m)
	case welcome.Version != wire.Version:
		return wire.Errorf(wire.UnsupportedVersion, "the receiver chose version %d, which was not offered", welcome.Version)
	case welcome.Name != c.config.To:
		return wire.Errorf(wire.WrongReceiver, "%s answered in place of %s", welcome.Name, c.config.To)
	case welcome.Last > maxLast:
		return wire.Errorf(wire.BadMessage, "no sender can have reached the stamp %d", welcome.Last)
	}
	return c.welcomed(ctx, welcome)
}

func (s *Sender) welcomed(ctx context.Context, welcome *wire.Welcome) error {
	loss := false
	err := s.update(ctx, func(o *outbox) error {
		if welcome.Last > o.last {
			o.floor = max(o.floor, welcome.Last)
		}
		if loss = welcome.Lost > o.lost; loss {
			o.lost, o.lostUntold = welcome.Lost, true
		}
		return nil
	})
	if err != nil {
		return err
	}
	if loss {
		s.log.Warn("the receiver has lost operations that it had answered", "to", s.config.To)
		s.toRecord.Raise()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.peer = peer{connected: true, kinds: welcome.Kinds, retention: time.Duration(min(welcome.Retention, 1<<33)) * time.Second}
	s.statusChanged()
	return nil
}

// unexpected is the error for a message that is neither welcome nor result where one is due.
func unexpected(m wire.Message) error {
	if fault, ok := m.(*wire.Error); ok {
		return fmt.Errorf("the receiver said %s", fault.Error()) // as text, so that it is not sent back
	}
	return wire.Errorf(wire.BadMessage, "a sender does not take %s here", m.Type())
}
