package receiver

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// maxAnswerBytes bounds what one step holds for a peer that does not read.
const maxAnswerBytes = 256 << 10

// During an external call of this length the sender may have hung up, to call back
// what it had sent behind that. So the call's answer goes out before anything more
// is decided, and writing it shows whether the sender is still there.
const answerAloneAfter = 20 * time.Millisecond

// A stream takes the requests of one connection, drop file or Apply through the
// store, in order and in as few transactions as it can.
type stream struct {
	*Receiver
	handlers map[string]*handler
	from     string
	outbox   outboxID
	marksKey []byte // nil for a sender without an outbox
	pid      int

	ended     bool // nobody is left to answer
	impatient bool // a handler that has failed gets no rest

	// What the sender has settled rides on other writes, and gets a commit only
	// when nothing else has come.
	settled   uint64
	settleNow bool

	// withdrawn is set for a drop file, which stops at its first answer that is
	// not final, or when it is gone.
	withdrawn func() bool

	// An operation whose handler cannot run in the shared transaction. It comes
	// before the requests that are left.
	apart *apartCall

	results []wire.Result
}

func (r *Receiver) newStream(from string) *stream {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return &stream{Receiver: r, handlers: r.handlers, from: from}
}

// greet takes in the first message of a connection or drop file.
func (r *Receiver) greet(m wire.Message) (*stream, *wire.Welcome, error) {
	hello, ok := m.(*wire.Hello)
	switch {
	case !ok:
		return nil, nil, wire.Errorf(wire.BadMessage, "the first message must be hello, not %s", m.Type())
	case !slices.Contains(hello.Versions, wire.Version):
		return nil, nil, wire.Errorf(wire.UnsupportedVersion, "%s speaks only version %d", r.name, wire.Version)
	case hello.To != r.name:
		return nil, nil, wire.Errorf(wire.WrongReceiver, "this is %s, not %s", r.name, hello.To)
	}
	s := r.newStream(hello.From)
	welcome := &wire.Welcome{Version: wire.Version, Name: r.name, Retention: uint64(r.store.Retention / time.Second), Kinds: s.kinds()}
	if hello.Outbox == nil {
		return s, welcome, nil
	}
	s.outbox = outboxID(hello.Outbox)
	s.marksKey = marksKey(s.from, s.outbox)
	loss := false
	err := s.transact(r.life, r.store.Do, func(d *decision) error {
		m := &d.marks
		// The sender has stored an answer that this store does not know it gave.
		if loss = hello.Settled > m.last; loss {
			m.lost, m.pruned, m.last = hello.Settled, hello.Settled, hello.Settled
		}
		m.settled = max(m.settled, hello.Settled)
		welcome.Last, welcome.Lost = m.last, m.lost
		return nil
	})
	if errors.Is(err, handoff.ErrDiskFull) && !loss {
		// settled can wait. What was read may have been rolled back, though.
		err = s.transact(r.life, r.store.Alone, func(d *decision) error {
			welcome.Last, welcome.Lost = d.marks.last, d.marks.lost
			return nil
		})
	}
	if loss && err == nil {
		r.log.Warn("this store is older than a sender's outbox, so it was wiped or restored", "from", s.from)
	}
	return s, welcome, err
}

// transact runs fn by one of the store's ways to commit.
func (s *stream) transact(ctx context.Context, commit func(context.Context, func(*store.Tx) error) error, fn func(*decision) error) error {
	return commit(ctx, func(tx *store.Tx) error {
		d := &decision{stream: s, tx: tx}
		if s.marksKey != nil {
			d.marks = getMarks(tx, s.marksKey)
		}
		before, changes := d.marks, tx.Changes()
		err := fn(d)
		if d.marks != before || tx.Changes() > changes || s.settleNow {
			d.marks.settled = max(d.marks.settled, s.settled)
		}
		if d.marks != before {
			d.marks.put(tx, s.marksKey)
		}
		return err
	})
}

// busy reports whether an operation has been taken and not yet answered.
func (s *stream) busy() bool { return s.apart != nil }

// step decides the first few requests, and returns the answers that are synced
// and the requests that are left. The answers last until the next step. They
// hold even if there is an error, which ends the stream. While the stream is
// busy, step must be called again.
func (s *stream) step(ctx context.Context, requests []wire.Message) (results []wire.Result, rest []wire.Message, err error) {
	clear(s.results)
	s.results = s.results[:0]
	taken := 0
	if a := s.apart; a != nil && a.place == ownCommit && a.verdict.ending == notCalled {
		err = s.callBolt(ctx)
	} else {
		answerAlone := false
		if a != nil && a.place == external {
			began := time.Now()
			s.callExternal()
			answerAlone = time.Since(began) >= answerAloneAfter
			ctx = context.WithoutCancel(ctx) // its result must be stored
		}
		if s.withdrawn != nil && s.withdrawn() {
			requests = nil
		}
		offered := requests
		if answerAlone {
			offered = nil
		}
		var fault error
		err = s.transact(ctx, s.store.Do, func(d *decision) error {
			taken, fault = d.batch(offered)
			return nil
		})
		if err != nil {
			s.abandon()
		}
		if err == nil && fault != nil {
			return s.results, nil, fault
		}
	}
	if errors.Is(err, handoff.ErrDiskFull) {
		for i, lost := range s.results {
			s.results[i] = retry(passingFaultWait, handoff.ErrDiskFull.Error())
			s.results[i].ID = lost.ID
		}
	} else if err != nil {
		return nil, nil, err
	}
	return s.results, requests[taken:], nil
}

// batch decides requests until the transaction is full, or a handler has to run apart.
func (d *decision) batch(requests []wire.Message) (taken int, fault error) {
	v, exited := d.isolate(func() {
		if d.apart != nil {
			d.resume()
		}
		answerBytes := 0
		for taken < len(requests) && d.apart == nil && d.life.Err() == nil {
			answerBytes += d.lastAnswerBytes()
			if d.batchEndsBefore(requests[taken], answerBytes) {
				return
			}
			taken++
			if fault = d.request(requests[taken-1]); fault != nil {
				taken--
				return
			}
		}
	})
	if exited {
		// The loaded operation is the last of the batch.
		d.answer(d.op.ID, d.conclude(v))
	}
	return taken, fault
}

func (s *stream) lastAnswerBytes() int {
	if len(s.results) == 0 {
		return 0
	}
	last := &s.results[len(s.results)-1]
	return len(last.Body) + len(last.Message)
}

// batchEndsBefore reports whether next must wait for another transaction. No
// batch ends before it has an answer.
func (d *decision) batchEndsBefore(next wire.Message, answerBytes int) bool {
	if len(d.results) == 0 {
		return false
	}
	last := &d.results[len(d.results)-1]
	full := answerBytes >= maxAnswerBytes || d.tx.Full()
	fileStops := d.withdrawn != nil && !last.Status.Final()
	return full || fileStops || d.nextToSuspect(next)
}

func (d *decision) request(m wire.Message) error {
	switch m := m.(type) {
	case *wire.Op:
		if m.Stamp != 0 && d.marksKey == nil {
			return wire.Errorf(wire.BadMessage, "a stamp needs an outbox in hello")
		}
		d.operation(m)
	case *wire.Lookup:
		d.answer(m.ID, d.lookup(m.ID))
	case *wire.Settle:
		if d.marksKey == nil {
			return wire.Errorf(wire.BadMessage, "settle needs an outbox in hello")
		}
		if m.UpTo > d.marks.last {
			return wire.Errorf(wire.BadSettle, "cannot settle up to %d: the last stamp answered is %d", m.UpTo, d.marks.last)
		}
		d.settled = max(d.settled, m.UpTo)
	case *wire.Error:
		return errors.New("the sender gave up: " + m.Error())
	default:
		return wire.Errorf(wire.BadMessage, "a receiver does not take %s here", m.Type())
	}
	return nil
}

func (d *decision) operation(op *wire.Op) {
	d.load(op)
	result, call := d.decide()
	if call != nil {
		if place := d.handlers[op.Kind].place; place != shared {
			d.setApart(place, call)
			return
		}
		result = d.conclude(d.invoke(call))
	}
	d.answer(op.ID, result)
}

func (s *stream) callOf(op *wire.Op) Call {
	return Call{ID: handoff.ID(op.ID), From: s.from, PID: s.pid}
}

func (s *stream) answer(id string, result wire.Result) {
	result.ID = id
	s.results = append(s.results, result)
}

// logFor returns a logger whose lines name the operation.
func (s *stream) logFor(op *wire.Op) *slog.Logger {
	return s.log.With("kind", op.Kind, "from", s.from, "id", op.ID)
}
