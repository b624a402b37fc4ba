package sender

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/outcome"
)

// Status is what an app shows of its outbox, and decides by.
type Status struct {
	Connected bool
	// Err is why the sender is not connected, or nil before its first attempt has
	// ended. It matches [handoff.ErrNotRunning] if the receiver could be started. A sender
	// that a crowded receiver has closed to make room stays away until it has work.
	Err error

	Pending int // operations with no final answer
	Refused int // operations that [Sender.Refused] yields, so none that Wait or OnResult has given

	// Head is the oldest pending operation, behind which the others wait.
	Head     handoff.ID
	HeadKind string
	// HeadErr is a *[handoff.RetryError] if the receiver has put Head off.
	HeadErr error

	// Lost says that the receiver has lost operations that it had answered, and
	// that [Config.OnLost] has yet to deal with that. Without an OnLost it stays true.
	Lost bool
	// CallbackErr is why [Config.OnResult] or [Config.OnLost] last failed, until it succeeds.
	CallbackErr error

	// What the receiver said of itself when it was last reached.
	Kinds     []string
	Retention time.Duration
}

// Status returns the state of the outbox and the connection. It does not wait.
func (s *Sender) Status() Status { return s.outbox.tracker.status() }

func (t *tracker) status() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := Status{
		Connected:   t.peer.connected,
		Err:         t.peer.err,
		Pending:     t.window.PendingCount(),
		Refused:     t.window.RefusedCount(t.hasOnResult),
		Lost:        t.window.Stored().LostUntold,
		CallbackErr: t.callbackErr,
		Kinds:       slices.Clone(t.peer.kinds),
		Retention:   t.peer.retention,
	}
	if t.ended != nil {
		status.Connected = false
		status.Err = t.ended
	}
	if head := t.window.Head(); head != nil {
		status.Head = handoff.ID(head.ID)
		status.HeadKind = head.Kind
	}
	if putOff := t.window.PutOff(); putOff != nil {
		status.HeadErr = outcome.Err(putOff)
	}
	return status
}

// A reporter calls OnStatus, on a goroutine that exists only while a call is due.
type reporter struct {
	calls callback.Queue
	due   atomic.Bool
	last  string // the status that OnStatus has been given
}

// start comes before anything else uses the tracker.
func (r *reporter) start(o *outbox, onStatus func(Status)) {
	if onStatus == nil {
		return
	}
	r.calls.Log = o.log
	report := func() {
		r.due.Store(false)
		status := o.tracker.status()
		if text := fmt.Sprintf("%+v", status); text != r.last {
			r.last = text
			onStatus(status)
		}
	}
	o.tracker.onChange = func() {
		if !r.due.Swap(true) {
			r.calls.Post(report)
		}
	}
}
