package receiver

import (
	"context"
	"errors"
	"iter"
	"log/slog"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// A source is where a stream's requests come from: a connection, a drop file or Apply.
type source interface {
	// hasWithdrawn reports whether the sender has taken back what it sent, by hanging up or
	// by replacing its drop file (S13, D5). No more operations start then, and the stream
	// ends with [store.ErrWithdrawn]. It may be called under the write lock.
	hasWithdrawn() bool
	// withdrawal is closed as that happens, to end the wait for the write lock. It may be nil.
	withdrawal() <-chan struct{}
	// awaitExternal runs the call of an external handler, which may take any time.
	awaitExternal(call func())
}

// A stream takes the requests of one source through the store, in order and in as few
// transactions as it can. Its owner ranges over [stream.answer] for each burst, and
// at last calls [stream.end].
type stream struct {
	inbox     *inbox
	source    source
	handlers  map[string]*handler
	contender *store.Contender[store.InboxTx, *batch]

	// The sender.
	from      string
	pid       int
	outbox    rules.OutboxID
	hasOutbox bool
	marks     rules.Marks // of the outbox, as the last transaction left them

	skipWaits  bool // a handler that has failed may be called again at once
	isDropFile bool // so it stops at an answer that is not final (D7)

	queue    []request
	examined int           // the first so many have been decoded ahead, or need not be
	answers  []wire.Result // a buffer for each step's

	// What the sender says it has settled reaches the marks along with other writes. It
	// gets a commit of its own only if the latest burst held nothing else.
	reportedSettled    uint64
	burstIsOnlySettles bool
}

func (r *Receiver) newStream(source source, from string) *stream {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return &stream{
		inbox:     r.inbox,
		source:    source,
		handlers:  r.handlers,
		contender: r.inbox.store.NewContender(),
		from:      from,
	}
}

// answer takes over a burst's messages, and yields the answers of one step after another
// until none is left. They are synced, and last until the next step. They are valid even
// with an error, after which the loop must stop.
//
// If the loop stops early, the requests that have not started are discarded.
func (s *stream) answer(ctx context.Context, b *burst) iter.Seq2[[]wire.Result, error] {
	return func(yield func([]wire.Result, error) bool) {
		s.add(b.messages)
		defer s.freeBuffers()
		defer s.discardUnstarted()
		for !s.isEmpty() {
			if s.inbox.shuttingDown() {
				yield(nil, handoff.ErrClosed)
				return
			}
			answers, err := s.step(ctx)
			if len(answers) > 0 || s.stage() == callDue {
				b.reservation.leavePool()
			}
			if !yield(answers, err) {
				return
			}
		}
	}
}

// step does what the first request needs outside a transaction, and then runs one transaction.
func (s *stream) step(ctx context.Context) (answers []wire.Result, err error) {
	switch s.stage() {
	case waiting, verdictDue, failureDue:
	case needsDecoding:
		s.queue[0].stage = waiting
		s.decode([]*request{&s.queue[0]})
	case needsOwnCommit:
		return s.transact(ctx, s.contender.WriteAlone, s.queue[:1])
	case callDue:
		s.source.awaitExternal(s.callExternal)
	}
	if s.stage() == verdictDue {
		ctx = context.WithoutCancel(ctx) // the handler has had its effect
	}
	s.decodeAhead(ctx)
	return s.transact(ctx, s.contender.Write, s.queue)
}

// A writeFunc is a method of the stream's contender.
type writeFunc func(ctx context.Context, withdraw <-chan struct{}, job func(*batch) error) error

// withdrawal returns nil if the first request must be stored though its sender has gone.
func (s *stream) withdrawal() <-chan struct{} {
	_, isSettle := s.queue[0].message.(*wire.Settle)
	if isSettle || s.stage() == verdictDue {
		return nil
	}
	return s.source.withdrawal()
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
		s.reportedSettled = d.reportedSettled
		s.remove(d.finished)
		if d.nextStage != waiting {
			s.queue[0].stage = d.nextStage
		}
		return d.answers, d.streamErr
	case errors.Is(err, errRollBack):
		s.queue[0].stage = failureDue
		return nil, nil
	}

	// Even a transaction that could not begin costs one request, so that a full disk is answered.
	lost := max(d.reached(), 1)
	answers := s.giveUp(requests[:lost])
	if errors.Is(err, handoff.ErrDiskFull) {
		return answers, d.streamErr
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
	s.settleLater()
	if s.stage() != callDue {
		return
	}
	s.queue[0].skipCall()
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
