package sender

import (
	"context"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/internal/link"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

const (
	// However fast operations are enqueued, a closed receiver is not dialled, nor
	// a drop file written, more often than this.
	dialEvery = 20 * time.Millisecond
	dropEvery = time.Second

	// A receiver's last above this would soon use up the stamps.
	maxLast = 1<<52 + 1<<51
)

// peer is what is known of the receiver.
type peer struct {
	connected bool
	err       error // why not; nil before the first attempt has ended
	kinds     []string
	retention time.Duration
	heard     time.Time // when the wait for the next answer began
}

// deliver keeps a connection to the receiver, and uses the drop folder while it cannot.
func (s *Sender) deliver(ctx context.Context) {
	var backoff wait.Backoff
	var dropped time.Time
	for {
		began, before := time.Now(), s.answeredUpTo()
		welcomed, err := s.connect(ctx)
		if ctx.Err() != nil {
			return
		}
		s.disconnected(err)
		if welcomed && (s.answeredUpTo() > before || time.Since(began) > wire.HelloTimeout) {
			backoff = wait.Backoff{}
		} else if time.Since(dropped) >= dropEvery && s.hasPending() {
			dropped = time.Now()
			s.warn(ctx, "cannot leave work in the drop folder", s.drop(ctx))
		}
		retry := time.After(backoff.Next())
		wait.Sleep(ctx, dialEvery)
		select {
		case <-retry:
		case <-s.toSend:
		case <-ctx.Done():
			return
		}
		s.warn(ctx, "cannot read the outbox", s.load(oldestOnly))
	}
}

func (s *Sender) answeredUpTo() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.window.answered
}

func (s *Sender) hasPending() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending() > 0
}

func (s *Sender) warn(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		s.log.Warn(what, "to", s.config.To, "error", err)
	}
}

func (s *Sender) disconnected(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.peer.err == nil || s.peer.err.Error() != err.Error() {
		s.log.Debug("not connected", "to", s.config.To, "error", err)
	}
	s.peer.connected, s.peer.err = false, err
	s.window.reconnect()
	s.progress.Raise()
	s.statusChanged()
}

// connect runs one connection until it fails or ctx ends.
func (s *Sender) connect(ctx context.Context) (welcomed bool, err error) {
	dialling, cancel := context.WithTimeout(ctx, wire.HelloTimeout)
	conn, err := s.endpoint.Dial(dialling)
	if cancel(); err != nil {
		return false, err
	}
	alive, hangUp := context.WithCancel(ctx)
	defer hangUp()
	c := &connection{Sender: s, link: link.New(alive, conn), hangUp: hangUp}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() }) // ends the wait for welcome
	err = c.greet(ctx)
	if keep(); err != nil {
		c.link.Close(err)
	} else {
		welcomed, err = true, c.run(alive)
	}
	return welcomed, fmt.Errorf("connection to %s: %w", s.config.To, err)
}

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

func (c *connection) greet(ctx context.Context) error {
	hello, err := c.hello(ctx)
	if err != nil {
		return err
	}
	if err := c.link.Send(hello); err != nil {
		return err
	}
	c.settled = hello.Settled
	m, err := c.link.Greeting(wire.MaxFrame)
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

// oldestOnly has load make sure of the one operation that [Status] shows.
const oldestOnly = 1

// load adds about limit bytes to the window from the queue, as far as there is room.
func (s *Sender) load(limit int) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	s.mu.Lock()
	after, upTo, room := s.window.loaded, s.stored.last, s.window.room()
	enough := limit == oldestOnly && len(s.window.items) > 0
	s.mu.Unlock()
	if after >= upTo || room <= 0 || enough {
		return nil
	}
	items, err := s.readSome(after, upTo, min(limit, room))
	for _, it := range items {
		if it.standIn {
			s.log.Error("an entry of the outbox is damaged", "file", s.store.Path, "id", it.ID)
		} else {
			it.fingerprint = it.Fingerprint()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.window.extend(items)
	s.statusChanged()
	return err
}
