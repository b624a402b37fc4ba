package rules

import (
	"errors"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

const (
	// AnswerTimeout is how long a receiver may neither read nor answer (S2). A slow
	// handler loses nothing by the new connection that follows.
	AnswerTimeout = 30 * time.Second

	// A head that is cancelled in flight is withdrawn once its answer has taken this long.
	// It is then waiting behind other senders' work, or else it is too late anyway.
	withdrawHeadAfter = 250 * time.Millisecond

	// writeBytes is about how much goes in one write.
	writeBytes = 128 << 10

	// After a wait, this many may be in flight, and one more with each answer. So a
	// handler that often says "not now" does not have the whole window sent each time.
	limitAfterWait = 64
)

// ErrReconnect means that the connection should be replaced at once.
var ErrReconnect = errors.New("an operation in flight was cancelled")

// flight is what the window knows of the connection in hand.
type flight struct {
	sent      int       // the first so many pending operations are InFlight
	rampLimit int       // on sent, while sending speeds up after a wait; 0 for none
	discard   []string  // the IDs of answers that are still to come, and no longer count
	since     time.Time // when the wait for the next answer began

	headSentCancelled bool // the copy of the head that is in flight is known to say "cancel"
	mustReconnect     bool

	// After an answer that is not final:
	putOff   *wire.Result
	resendAt time.Time
	backoff  wait.Backoff
}

func (f *flight) answersDue() int { return f.sent + len(f.discard) }

// Disconnect makes all that was in flight Ready again (S2).
func (w *Window) Disconnect() { w.flight = flight{backoff: w.flight.backoff} }

// PutOff returns the head's last answer on this connection, if that was not final.
func (w *Window) PutOff() *wire.Result { return w.flight.putOff }

// A Plan is what a connection should do now.
type Plan struct {
	Ops     []wire.Op // to send
	Settled uint64    // to send as settle, unless the receiver knows it
	Load    bool      // if there is nothing to send: fill the window, and ask again
	AskAt   time.Time // otherwise ask again then, or when anything changes; zero for no limit
}

// Plan puts operations InFlight, and returns their messages in buffer's memory. After
// an error the connection must be closed.
func (w *Window) Plan(buffer []wire.Op, now time.Time) (Plan, error) {
	f := &w.flight
	withdrawAt := f.since.Add(withdrawHeadAfter)
	headIsCancelled := f.sent > 0 && w.Head().Cancel && !f.headSentCancelled
	mustWithdrawHead := headIsCancelled && !now.Before(withdrawAt)
	if f.mustReconnect || mustWithdrawHead {
		return Plan{}, ErrReconnect
	}
	if f.answersDue() == 0 {
		f.since = now
	}
	plan := Plan{Ops: w.putInFlight(buffer[:0], now), Load: w.shouldLoad()}

	// A settle costs the receiver a commit, unless it travels with operations (S11).
	if len(plan.Ops) > 0 || w.stored.Settled == w.stored.Last {
		plan.Settled = w.stored.Settled
	}
	switch {
	case headIsCancelled:
		plan.AskAt = withdrawAt
	case f.answersDue() > 0:
		plan.AskAt = f.since.Add(AnswerTimeout)
	case now.Before(f.resendAt):
		plan.AskAt = f.resendAt
	}
	if len(plan.Ops) == 0 && now.Sub(f.since) >= AnswerTimeout {
		return Plan{}, wire.Errorf(wire.Timeout, "no answer came within %v", AnswerTimeout)
	}
	return plan, nil
}

// putInFlight appends one write's worth of Ready operations, in order (S8). After an
// answer that is not final, it first waits, and then starts with the head alone (S9).
func (w *Window) putInFlight(messages []wire.Op, now time.Time) []wire.Op {
	f := &w.flight
	if len(f.discard) > 0 || now.Before(f.resendAt) {
		return messages
	}
	allowed := w.pending()
	if f.rampLimit > 0 {
		allowed = allowed[:min(len(allowed), f.rampLimit)]
	}
	answered := w.PendingSpan().After
	for size := 0; size < writeBytes && f.sent < len(allowed); f.sent++ {
		op := allowed[f.sent]
		if f.sent == 0 {
			f.headSentCancelled = op.Cancel
		}
		messages = append(messages, op.Outgoing(answered))
		size += op.Cost()
	}
	return messages
}

// shouldLoad waits for room for a whole load, unless there is nothing else to send.
func (w *Window) shouldLoad() bool {
	if !w.anyNotLoaded() {
		return false
	}
	if w.Head() == nil {
		return w.Room() > 0
	}
	return w.Room() >= LoadBytes
}

// ReadyCount returns the number of operations in that place.
func (w *Window) ReadyCount() int { return len(w.pending()) - w.flight.sent }

// HasUnsent reports whether any operation is Ready or NotLoaded.
func (w *Window) HasUnsent() bool { return w.ReadyCount() > 0 || w.anyNotLoaded() }

// Take applies the connection's next answer (M7, S9). If that is final, it returns
// the operation, which is then Answered. After an error the connection must be closed.
func (w *Window) Take(answer *wire.Result, now time.Time) (*Operation, error) {
	f := &w.flight
	if due := w.nextAnswerDue(); f.answersDue() == 0 || answer.ID != due {
		return nil, wire.Errorf(wire.BadMessage, "an answer for %q came when the one due was for %q", answer.ID, due)
	}
	f.since = now
	switch {
	case len(f.discard) > 0:
		f.discard = f.discard[1:]
		return nil, nil
	case !answer.Status.Final():
		w.putHeadOff(answer, now)
		return nil, nil
	}
	return w.answerHead(answer, now), nil
}

func (w *Window) nextAnswerDue() (id string) {
	switch {
	case len(w.flight.discard) > 0:
		return w.flight.discard[0]
	case w.flight.sent > 0:
		return w.Head().ID
	}
	return ""
}

// putHeadOff has the head sent alone after a wait (S3, S9).
func (w *Window) putHeadOff(answer *wire.Result, now time.Time) {
	f := &w.flight
	for _, op := range w.pending()[1:f.sent] {
		f.discard = append(f.discard, op.ID)
	}
	f.sent = 0
	f.rampLimit = 1
	f.putOff = answer
	f.resendAt = now.Add(RetryWait(answer, &f.backoff))
	if w.Head().Cancel && !f.headSentCancelled {
		f.resendAt = time.Time{} // the receiver has yet to hear of the request
	}
}

func (w *Window) answerHead(answer *wire.Result, now time.Time) *Operation {
	head := w.Head()
	head.Result = answer
	if head.StandIn {
		head.Result = resultOfStandIn(answer)
	}
	w.answered++
	w.noteAnswer(head, now)

	f := &w.flight
	f.sent--
	f.headSentCancelled = false
	f.putOff = nil
	f.backoff.Reset()
	if f.rampLimit > 0 {
		f.rampLimit = max(f.rampLimit+1, limitAfterWait)
	}
	return head
}

// resultOfStandIn is what the answer to a stand-in says of the operation that it
// stood for: that it had no effect, or else that nobody knows.
func resultOfStandIn(answer *wire.Result) *wire.Result {
	result := &wire.Result{ID: answer.ID, Status: wire.Forgotten, Code: handoff.CodeDamaged, Message: "its entry in the outbox is damaged"}
	if answer.Status == wire.Rejected {
		result.Status = wire.Rejected
	}
	return result
}

// cancel has an operation sent with "cancel" from now on (S13).
func (w *Window) cancel(stamp uint64) {
	place, op := w.Locate(stamp)
	switch {
	case place == Settled || place == Answered:
		return
	case place == NotLoaded:
		w.cancelled[stamp] = true
		return
	case op == w.Head():
		w.flight.resendAt = time.Time{}
	case place == InFlight && !op.Cancel:
		// Those before it may be slow, and only a new connection can withdraw it.
		w.flight.mustReconnect = true
	}
	op.Cancel = true
}

// RetryWait returns how long to wait after an answer that is not final (S3, D7): as
// the receiver asks, within reason, or else by the back-off.
func RetryWait(answer *wire.Result, backoff *wait.Backoff) time.Duration {
	const least, most = 10, 60_000 // milliseconds
	if answer.Wait == 0 {
		return backoff.Next()
	}
	return time.Duration(min(max(answer.Wait, least), most)) * time.Millisecond
}
