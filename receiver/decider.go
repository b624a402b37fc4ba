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

// errRollBack undoes a handler's own transaction.
var errRollBack = errors.New("the handler did not succeed")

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
	rollBack    bool // a handler with a transaction of its own did not succeed

	// The stream takes these over if the transaction is committed.
	marks           rules.Marks
	reportedSettled uint64
	answers         []wire.Result
	finished        int   // requests
	nextStage       stage // of the request after those
	streamErr       error // why that request ends the stream, as by a breach of the protocol
}

// hasStopped reports whether the next request must wait for a later transaction, or end the stream.
func (d *decider) hasStopped() bool {
	return d.nextStage != waiting || d.streamErr != nil || d.rollBack
}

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
	d.reportedSettled = s.reportedSettled
	d.withdrawn = s.source.hasWithdrawn() // only now, since the wait for the lock may have been long
	stuck := time.AfterFunc(stuckHandler, s.inbox.logStuckHandler)
	defer stuck.Stop()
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
		return errRollBack
	}

	commitsAnyway := d.wroteRecord || d.marks != storedMarks
	if commitsAnyway || s.burstIsOnlySettles {
		d.marks.Settle(d.reportedSettled)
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
	case next.stage == needsOwnCommit || next.stage == verdictDue:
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
	d.streamErr = rules.CheckRequest(r.message, d.stream.hasOutbox, d.marks)
	if d.streamErr != nil {
		return
	}
	switch message := r.message.(type) {
	case *wire.Op:
		d.decideOperation(r)
	case *wire.Lookup:
		record := d.batch.Tx.Record(d.stream.keyOf(message.ID))
		d.answer(r, record.Lookup())
	case *wire.Settle:
		d.reportedSettled = max(d.reportedSettled, message.UpTo)
		d.finished++
	}
}

func (d *decider) decideOperation(r *request) {
	if d.withdrawn && r.stage != verdictDue {
		d.streamErr = store.ErrWithdrawn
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
		if d.decision.WaitsForMemory {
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
	case r.stage == failureDue:
		d.conclude(r, *r.verdict)
	case r.handler.typ == rules.External:
		d.write(r)
		d.stream.startExternal(r, &d.decision.Record)
		d.nextStage = callDue
	case r.handler.ownCommit && r.stage != needsOwnCommit:
		d.nextStage = needsOwnCommit
	default:
		d.afterHandler(r, d.callHandler(r))
	}
}

// callHandler runs a handler inside the transaction. If the process dies there, that is counted.
func (d *decider) callHandler(r *request) (verdict rules.Verdict) {
	in := d.stream.inbox
	entered := in.deaths.Enter(r.deathKey)
	defer entered.Leave()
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
	if r.handler.ownCommit && !succeeded {
		r.verdict = new(verdict)
		d.rollBack = true
		return
	}
	d.conclude(r, verdict)
}

func (d *decider) conclude(r *request, verdict rules.Verdict) {
	d.refreshFacts(&verdict)
	d.decision = rules.Conclude(&d.facts, verdict)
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
