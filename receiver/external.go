package receiver

import (
	"encoding/hex"
	"time"

	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/deaths"
	"github.com/localhandoff/handoff/internal/rules"
)

// This file takes a request through the stages of an external handler.

// startExternal is called in the transaction that writes the start to the record, so
// that every later copy finds the operation running (R1).
func (s *stream) startExternal(r *request, record *rules.Record) {
	call := s.callOf(r.op)
	call.Key = hex.EncodeToString(record.CallKey[:])
	call.Attempt = int(record.Starts)
	r.external = &call
	s.inbox.externals.start(s.keyOf(r.op.ID), r.op)
}

// callExternal takes the first request from callDue to verdictDue, outside any transaction.
// If the process dies in the call, that is counted.
func (s *stream) callExternal() {
	r := &s.queue[0]
	if s.inbox.shuttingDown() || s.source.hasWithdrawn() {
		r.skipCall()
		return
	}
	entered := s.inbox.deaths.Enter(r.deathKey)
	defer entered.Leave()
	op := r.op
	long := time.AfterFunc(deaths.LongCall, func() {
		entered.Long()
		s.logFor(op).Warn("a slow external handler is still running, and its sender's later operations wait", "after", deaths.LongCall)
	})
	defer long.Stop()

	var verdict rules.Verdict
	panicked := callback.Run(func() {
		inAppCode(func() { verdict = r.invoke(&Tx{call: *r.external}) })
	})
	if panicked != nil {
		verdict = verdictOfPanic(panicked)
	}
	r.verdict = &verdict
	r.stage = verdictDue
}

// skipCall takes a request from callDue to verdictDue, with a verdict that takes the start back.
func (r *request) skipCall() {
	// Unless the receiver is shutting down, no sender is left to read the message.
	r.verdict = &rules.Verdict{Ending: rules.AskedRetry, Message: rules.ShuttingDown}
	r.stage = verdictDue
}
