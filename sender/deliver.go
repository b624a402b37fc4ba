package sender

import (
	"context"
	"errors"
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
		if s.disconnected(err); errors.Is(err, errRecall) {
			continue
		}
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
	if s.window.reconnect(); errors.Is(err, errRecall) {
		return // the next connection follows at once
	}
	if s.peer.err == nil || s.peer.err.Error() != err.Error() {
		s.log.Debug("not connected", "to", s.config.To, "error", err)
	}
	s.peer.connected, s.peer.err = false, err
	s.progress.Raise()
	s.statusChanged()
}

// connect runs one connection until it fails or ctx ends.
func (s *Sender) connect(ctx context.Context) (welcomed bool, err error) {
	hello, err := s.hello(ctx) // first, since it may run the app's callbacks
	if err != nil {
		return false, err
	}
	dialling, cancel := context.WithTimeout(ctx, wire.HelloTimeout)
	conn, err := s.endpoint.Dial(dialling)
	if cancel(); err != nil {
		return false, err
	}
	alive, hangUp := context.WithCancel(ctx)
	defer hangUp()
	c := &connection{Sender: s, link: link.New(alive, conn), hangUp: hangUp}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() }) // ends the wait for welcome
	err = c.greet(ctx, hello)
	if keep(); err != nil {
		c.link.Close(err)
	} else {
		welcomed, err = true, c.run(alive)
	}
	return welcomed, fmt.Errorf("connection to %s: %w", s.config.To, err)
}
