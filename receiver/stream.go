package receiver

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// A stream takes the requests of one connection, drop file or Apply through the
// store, in order and in as few transactions as it can. Its owner calls add, then
// step until it is empty, and at last end.
type stream struct {
	inbox    *inbox
	handlers map[string]*handler
	writer   *store.Writer[store.InboxTx, *batch]

	// The sender.
	from      string
	pid       int
	outbox    rules.OutboxID
	hasOutbox bool
	marks     rules.Marks // of the outbox, as the last transaction left them

	skipWaits  bool // a handler that has failed may be called again at once
	isDropFile bool // so it stops at an answer that is not final (D7)

	// A sender calls back what it has sent by hanging up, or by replacing its drop file (S13, D5).
	// No more operations start then, and the stream ends with [store.ErrWithdrawn].
	withdrawn func() bool
	hungUp    <-chan struct{} // ends the wait for the write lock

	queue    []request
	examined int // the first so many have been decoded ahead, or need not be

	// What the sender has settled rides on other writes, and gets a commit only
	// when nothing else has come.
	settled   uint64
	settleNow bool

	answers []wire.Result // memory for each step's
}

func (r *Receiver) newStream(from string) *stream {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return &stream{
		inbox:     r.inbox,
		handlers:  r.handlers,
		writer:    r.inbox.store.NewWriter(),
		from:      from,
		withdrawn: func() bool { return false },
	}
}

// step does what the first request needs outside a transaction, and then runs one
// transaction. The answers are synced, and last until the next step. They are valid
// even with an error, which ends the stream.
func (s *stream) step(ctx context.Context) (answers []wire.Result, err error) {
	switch s.stage() {
	case waiting, verdictDue:
	case needsDecoding:
		s.decode([]*request{&s.queue[0]})
		s.queue[0].stage = waiting
	case needsOwnCommit:
		return s.transact(ctx, s.writer.WriteAlone, s.queue[:1])
	case callDue:
		s.callExternal()
	}
	if s.stage() == verdictDue {
		ctx = context.WithoutCancel(ctx) // the handler has had its effect
	}
	s.decodeAhead(ctx)
	return s.transact(ctx, s.writer.Write, s.queue)
}

// A writeFunc is a method of the stream's writer.
type writeFunc func(ctx context.Context, withdraw <-chan struct{}, job func(*batch) error) error

// withdrawal returns nil if the first request must be stored though its sender has gone.
func (s *stream) withdrawal() <-chan struct{} {
	if s.stage() == verdictDue {
		return nil
	}
	if _, isSettle := s.queue[0].message.(*wire.Settle); isSettle {
		return nil
	}
	return s.hungUp
}

// transact has a decider take as many of the requests as it can, and then brings the
// stream up to date with what was committed.
func (s *stream) transact(ctx context.Context, write writeFunc, requests []request) ([]wire.Result, error) {
	clear(s.answers)
	d := &decider{stream: s, requests: requests, answers: s.answers[:0]}
	err := write(ctx, s.withdrawal(), d.run)
	s.answers = d.answers
	switch {
	case err == nil:
		s.marks = d.marks
		s.settled = d.settled
		s.remove(d.finished)
		if !s.isEmpty() {
			s.queue[0].stage = d.nextStage
		}
		return d.answers, d.ending
	case errors.Is(err, errHandlerFailed):
		s.queue[0].stage = waiting // its verdict goes into a shared transaction
		return nil, nil
	}

	lost := requests[:min(max(d.reached(), 1), len(requests))]
	answers := s.giveUp(lost)
	if errors.Is(err, handoff.ErrDiskFull) {
		return answers, d.ending
	}
	return nil, err
}

// giveUp removes the requests of a transaction that has failed. It returns their
// answers for the case of a full disk (R9).
func (s *stream) giveUp(lost []request) (answers []wire.Result) {
	for i := range lost {
		r := &lost[i]
		if r.external != nil {
			s.inbox.externals.end(s.keyOf(r.op.ID), r.op)
		}
		if id := r.answerID(); id != "" {
			answer := rules.RetryAfterShortage(handoff.ErrDiskFull.Error())
			answer.ID = id
			answers = append(answers, answer)
		}
	}
	s.remove(len(lost))
	return answers
}

// end stores what is outstanding when nobody is left to answer. An external handler
// that has yet to be called is not, since the sender may be cancelling.
func (s *stream) end() {
	s.discardUnstarted()
	if s.stage() == callDue {
		s.queue[0].skipCall()
	}
	s.settleLater()
	if s.isEmpty() {
		return
	}
	if _, err := s.step(s.inbox.life); err != nil && !s.inbox.shuttingDown() {
		s.inbox.log.Warn("cannot store the end of a connection", "from", s.from, "error", err)
	}
}

func (s *stream) keyOf(id string) rules.Key { return rules.Key{From: s.from, ID: id} }

func (s *stream) callOf(op *wire.Op) Call {
	return Call{ID: handoff.ID(op.ID), From: s.from, PID: s.pid}
}

// logFor returns a logger whose lines name the operation.
func (s *stream) logFor(op *wire.Op) *slog.Logger {
	return s.inbox.log.With("kind", op.Kind, "from", s.from, "id", op.ID)
}

// factsOf returns all that the rules need to know of an operation, but for what the
// store holds and what its clocks say.
func (s *stream) factsOf(r *request) rules.Facts {
	in := s.inbox
	facts := rules.Facts{
		Op:           r.op,
		Fingerprint:  r.fingerprint,
		From:         s.from,
		Outbox:       s.outbox,
		Handler:      r.handlerType(),
		Decoded:      r.decoded,
		BadPayload:   r.badPayload,
		Name:         in.name,
		FailureWaits: in.failureWaits,
		SkipWaits:    s.skipWaits,
	}
	if facts.Handler == rules.External {
		facts.NoMemory = !in.externals.hasRoomFor(s.keyOf(r.op.ID), r.op, time.Now())
	}
	if r.suspect {
		facts.Deaths.AtLimit, facts.Deaths.TurnIn = in.deaths.Check(r.deathKey, time.Now())
	}
	return facts
}
