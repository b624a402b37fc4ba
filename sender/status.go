package sender

import (
	"fmt"
	"slices"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/outcome"
	"github.com/localhandoff/handoff/wire"
)

// Status is what an app shows of its outbox, and decides by.
type Status struct {
	Connected bool
	// Err is why the sender is not connected, or nil before its first attempt has
	// ended. It matches [handoff.ErrNotRunning] if the receiver could be started.
	Err error

	Pending int // operations with no final answer
	Refused int // operations that [Sender.Refused] yields, so none that Wait or OnResult has given

	// Head is the oldest pending operation, behind which the others wait.
	Head     handoff.ID
	HeadKind string
	// HeadErr is a *[handoff.RetryError] if the receiver has put Head off.
	HeadErr error

	// Lost says that the receiver has lost operations that it had answered, and
	// that [Config.OnLost] has yet to deal with that.
	Lost bool
	// CallbackErr is why [Config.OnResult] or [Config.OnLost] last failed, until it succeeds.
	CallbackErr error

	// What the receiver said of itself when it was last reached.
	Kinds     []string
	Retention time.Duration
}

// Status returns the state of the outbox and the connection. It does not wait.
func (s *Sender) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := Status{
		Connected: s.peer.connected, Err: s.peer.err, Pending: s.pending(), Refused: s.refused(),
		Lost: s.stored.lostUntold, CallbackErr: s.callbackErr, Kinds: slices.Clone(s.peer.kinds), Retention: s.peer.retention,
	}
	if s.ended != nil {
		status.Connected, status.Err = false, s.ended
	}
	if w := &s.window; len(w.items) > 0 {
		status.Head, status.HeadKind = handoff.ID(w.items[0].ID), w.items[0].Kind
		if w.why != nil {
			status.HeadErr = outcome.Err(w.why)
		}
	}
	return status
}

func (s *Sender) refused() int {
	n := int(s.stored.refused) - len(s.told)
	if s.config.OnResult == nil {
		for _, it := range s.unstored {
			if it.result.Status != wire.Accepted {
				n++
			}
		}
	}
	return max(n, 0)
}

// reported is what OnStatus has been given.
type reported struct {
	posted bool   // guarded by Sender.mu
	last   string // the callbacks' goroutine's own
}

// statusChanged has OnStatus called, unless a call is due already.
func (s *Sender) statusChanged() {
	if s.config.OnStatus == nil || s.reported.posted || s.stop == nil { // the last holds while Open may still fail
		return
	}
	s.reported.posted = true
	s.callbacks.Post(func() {
		s.mu.Lock()
		s.reported.posted = false
		s.mu.Unlock()
		status := s.Status()
		if text := fmt.Sprintf("%+v", status); text != s.reported.last {
			s.reported.last = text
			s.config.OnStatus(status)
		}
	})
}
