package receiver

import (
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// This file gathers the [rules.Facts] of an operation. No other sets them.

// factsOf returns the facts that need no transaction; the marks are those of the last one.
// They are all that [rules.WouldDecode] gets. It is called both before the write lock is taken
// and under it, with no guard, so it must not wait or run the app's code.
func (s *stream) factsOf(r *request) rules.Facts {
	in := s.inbox
	facts := rules.Facts{
		Op:           r.op,
		Fingerprint:  r.fingerprint,
		From:         s.from,
		Outbox:       s.outbox,
		Marks:        s.marks,
		Handler:      rules.NoHandler,
		Decoded:      r.decoded,
		BadPayload:   r.badPayload,
		Name:         in.name,
		ShuttingDown: in.shuttingDown(),
		FailureWaits: in.failureWaits,
		SkipWaits:    s.skipWaits,
	}
	if r.handler != nil {
		facts.Handler = r.handler.typ
	}
	if facts.Handler == rules.External {
		facts.NoMemory = !in.externals.hasRoomFor(s.keyOf(r.op.ID), r.op, time.Now())
	}
	if r.suspect {
		facts.Deaths.AtLimit, facts.Deaths.StartDelay = in.deaths.Check(r.deathKey, time.Now())
	}
	return facts
}

// readFacts gives the decider all the facts, with those of its transaction.
func (d *decider) readFacts(r *request) {
	key := d.stream.keyOf(r.op.ID)
	f := &d.facts
	*f = d.stream.factsOf(r)
	f.Record = d.batch.Tx.Record(key)
	f.Marks = d.marks
	f.Version = d.versionOf(r.op)
	f.Running = f.Record.Starts > 0 && d.stream.inbox.externals.isRunning(key)
	f.Now = d.batch.Now
	f.SystemTime = time.Now()
	f.Age = d.batch.Age
}

// refreshFacts reads again those that may have changed while a handler ran.
func (d *decider) refreshFacts(verdict *rules.Verdict) {
	f := &d.facts
	f.Version = d.versionOf(f.Op)
	f.ShuttingDown = d.stream.inbox.shuttingDown()
	if verdict.Ending != rules.Succeeded { // only a failure is timed
		f.SystemTime = time.Now()
	}
}

func (d *decider) versionOf(op *wire.Op) uint64 {
	if op.Resource == "" {
		return 0
	}
	return d.batch.Tx.Version(op.Resource)
}
