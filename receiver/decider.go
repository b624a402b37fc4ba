package receiver

import (
	"errors"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

const (
	// maxAnswerBytes bounds what one step holds for a peer that does not read.
	maxAnswerBytes = 256 << 10
	// slowHandler is how long a handler may hold the write lock before it is logged.
	slowHandler = 250 * time.Millisecond
	// After stuckHandler it is logged without waiting for it to return.
	stuckHandler = 3 * time.Second
)

// errHandlerFailed rolls back a handler's own transaction.
var errHandlerFailed = errors.New("the handler failed")

// A decider is a stream's job in one transaction, so all in this file runs under the
// write lock. For each request it reads the facts, asks the rules, and writes what they say.
type decider struct {
	stream   *stream
	requests []request

	batch       *batch
	withdrawn   bool           // as of when this job began
	facts       rules.Facts    // of the operation in hand
	decision    rules.Decision // on that
	handlerTx   *Tx            // set while a handler runs
	wroteRecord bool
	answerBytes int
	sawSuspect  bool
	rollBack    bool // a handler has failed in a transaction of its own

	// The stream takes these over if the transaction is committed.
	marks     rules.Marks
	settled   uint64
	answers   []wire.Result
	finished  int   // requests
	nextStage stage // of the request after those
	ending    error // why that request ends the stream, as by a breach of the protocol
}

// hasStopped reports whether the next request must wait for a later transaction, or end the stream.
func (d *decider) hasStopped() bool { return d.nextStage != waiting || d.ending != nil || d.rollBack }

// reached returns the number of requests on which the decider has acted.
func (d *decider) reached() int {
	if d.nextStage != waiting {
		return d.finished + 1
	}
	return d.finished
}

func (d *decider) run(b *batch) error {
	s := d.stream
	d.batch = b
	d.settled = s.settled
	d.withdrawn = s.withdrawn() // only now, since the wait for the lock may have been long
	defer time.AfterFunc(stuckHandler, s.inbox.logStuckHandler).Stop()
	if s.hasOutbox {
		d.marks = b.Tx.Marks(s.from, s.outbox)
	}
	storedMarks := d.marks

	exited := store.Isolate(func() {
		for d.goesOn() {
			d.decide(&d.requests[d.finished])
		}
	})
	if exited != nil {
		d.afterHandler(&d.requests[d.finished], verdictOfPanic(exited))
	}
	if d.rollBack {
		return errHandlerFailed
	}

	if d.wroteRecord || d.marks != storedMarks || s.settleNow {
		d.marks.Settle(d.settled)
	}
	if d.marks != storedMarks {
		b.Tx.PutMarks(s.from, s.outbox, d.marks)
	}
	return nil
}

// goesOn reports whether the next request is to be decided in this transaction.
func (d *decider) goesOn() bool {
	if d.finished == len(d.requests) || d.hasStopped() {
		return false
	}
	next := &d.requests[d.finished]
	switch {
	case next.stage != waiting:
		return true // the transaction is for this one
	case d.stream.inbox.shuttingDown():
		return false
	case len(d.answers) == 0:
		return true
	case d.answerBytes >= maxAnswerBytes || d.batch.Full():
		return false
	case d.sawSuspect || next.suspect:
		return false // so that another death undoes none of this sender's other answers
	}
	return !d.stream.isDropFile || d.answers[len(d.answers)-1].Status.Final() // D7
}

func (d *decider) decide(r *request) {
	d.ending = rules.CheckRequest(r.message, d.stream.hasOutbox, d.marks)
	if d.ending != nil {
		return
	}
	switch message := r.message.(type) {
	case *wire.Op:
		d.decideOperation(r)
	case *wire.Lookup:
		record := d.batch.Tx.Record(d.stream.keyOf(message.ID))
		d.answer(r, record.Lookup())
	case *wire.Settle:
		d.settled = max(d.settled, message.UpTo)
		d.finished++
	}
}

func (d *decider) decideOperation(r *request) {
	if d.withdrawn && r.stage != verdictDue {
		d.ending = store.ErrWithdrawn
		return
	}
	d.readFacts(r)
	if r.stage == verdictDue {
		// From here on another copy finds the record, which is in this transaction.
		d.stream.inbox.externals.end(d.stream.keyOf(r.op.ID), r.op)
		d.conclude(r, *r.verdict)
		return
	}
	d.decision = rules.Decide(&d.facts)
	switch d.decision.Next {
	case rules.SendAnswer:
		if d.facts.NoMemory && d.decision.Answer.Status == wire.Retry {
			d.stream.inbox.externals.claimRoom(d.stream.keyOf(r.op.ID), r.op, d.facts.SystemTime)
		}
		d.carryOut(r, nil)
	case rules.DecodePayload:
		d.nextStage = needsDecoding
	case rules.CallHandler:
		d.startHandler(r)
	}
}

// startHandler calls the handler if that can run in this transaction, and else gives
// the request the stage in which it can.
func (d *decider) startHandler(r *request) {
	switch {
	case r.verdict != nil:
		// The app's code has failed already: in a transaction that was rolled back, or in its decoder.
		d.conclude(r, *r.verdict)
	case r.handler.mode == external:
		d.write(r)
		d.stream.startExternal(r, &d.decision.Record)
		d.nextStage = callDue
	case r.handler.mode == ownCommit && r.stage != needsOwnCommit:
		d.nextStage = needsOwnCommit
	default:
		d.afterHandler(r, d.callHandler(r))
	}
}

// readFacts adds what needs the transaction to [stream.factsOf].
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

func (d *decider) versionOf(op *wire.Op) uint64 {
	if op.Resource == "" {
		return 0
	}
	return d.batch.Tx.Version(op.Resource)
}

// callHandler runs a handler inside the transaction. It is marked in case the process dies there.
func (d *decider) callHandler(r *request) (verdict rules.Verdict) {
	in := d.stream.inbox
	defer in.deaths.Enter(r.deathKey).Leave()
	in.handling.Store(r.op)
	defer in.handling.Store(nil)

	d.handlerTx = d.batch.begin(in.life)
	d.handlerTx.call = d.stream.callOf(r.op)
	panicked := store.Call(d.batch.Tx, func() { verdict = r.invoke(d.handlerTx) })
	if panicked != nil {
		return verdictOfPanic(panicked)
	}
	return verdict
}

// afterHandler keeps or undoes the writes of a handler that has run in the transaction.
func (d *decider) afterHandler(r *request, verdict rules.Verdict) {
	succeeded := verdict.Ending == rules.Succeeded
	d.handlerTx.end(succeeded)
	d.handlerTx = nil
	if took := time.Since(d.facts.SystemTime); took >= slowHandler {
		d.stream.logFor(r.op).Warn("a slow handler held up the store", "took", took)
	}
	if r.handler.mode == ownCommit && !succeeded {
		r.verdict = new(verdict)
		d.rollBack = true
		return
	}
	d.conclude(r, verdict)
}

func (d *decider) conclude(r *request, verdict rules.Verdict) {
	f := &d.facts
	// These may have changed while the handler ran.
	f.Version = d.versionOf(r.op)
	f.ShuttingDown = d.stream.inbox.shuttingDown()
	if verdict.Ending != rules.Succeeded {
		f.SystemTime = time.Now()
	}
	d.decision = rules.Conclude(f, verdict)
	d.carryOut(r, &verdict)
}

// carryOut writes the decision, and gives its answer. verdict is nil if no handler was called.
func (d *decider) carryOut(r *request, verdict *rules.Verdict) {
	decision := &d.decision
	d.write(r)
	d.stream.logNotice(r.op, decision, verdict)
	if r.suspect {
		d.sawSuspect = true
		if decision.Answer.Status.Final() {
			d.batch.endedSuspects = append(d.batch.endedSuspects, r.deathKey)
		}
	}
	d.answer(r, decision.Answer)
}

func (d *decider) write(r *request) {
	decision := &d.decision
	tx := d.batch.Tx
	key := d.stream.keyOf(r.op.ID)
	switch decision.RecordChange {
	case rules.KeepRecord:
	case rules.PutRecord:
		tx.PutRecord(key, &decision.Record)
		d.wroteRecord = true
	case rules.DeleteRecord:
		tx.DeleteRecord(key)
		d.wroteRecord = true
	}
	if decision.Version != 0 {
		tx.PutVersion(r.op.Resource, decision.Version)
	}
	d.marks = decision.Marks
}

func (d *decider) answer(r *request, answer wire.Result) {
	answer.ID = r.answerID()
	d.answers = append(d.answers, answer)
	d.answerBytes += len(answer.Body) + len(answer.Message)
	d.finished++
}
