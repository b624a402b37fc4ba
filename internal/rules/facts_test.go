package rules_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// This file has the situations from which the receiver's tests are put together.

var (
	thisOutbox  = rules.OutboxID{1}
	otherOutbox = rules.OutboxID{2}
	thisCopy    = rules.Origin{Outbox: thisOutbox, Stamp: 20}
	otherCopy   = rules.Origin{Outbox: otherOutbox, Stamp: 20}
	thisContent = rules.Fingerprint{1}
)

// A condition changes the facts in one respect.
type condition = func(*rules.Facts)

// given returns the facts of a new operation whose turn has come and whose handler
// is ready, changed by each condition in order.
func given(conditions ...condition) *rules.Facts {
	f := &rules.Facts{
		Op:           &wire.Op{ID: "a1", Kind: "add", Stamp: 20, After: 10},
		Fingerprint:  thisContent,
		From:         "clip",
		Outbox:       thisOutbox,
		Marks:        rules.Marks{Last: 10},
		Handler:      rules.Transactional,
		Decoded:      true,
		Name:         "notes",
		FailureWaits: []time.Duration{time.Second, 2 * time.Second, 3 * time.Second},
		Now:          noon,
		SystemTime:   noon.Add(time.Hour),
		Age:          500,
	}
	for _, apply := range conditions {
		apply(f)
	}
	return f
}

// The operation.

func cancelled(f *rules.Facts)    { f.Op.Cancel = true }
func otherContent(f *rules.Facts) { f.Fingerprint = rules.Fingerprint{2} }
func withResource(f *rules.Facts) { f.Op.Resource = "list" }
func unknownField(f *rules.Facts) { f.Op.Requires = []string{"deadline", "priority"} }
func badPayload(f *rules.Facts)   { f.BadPayload = errors.New("not a text") }
func notDecoded(f *rules.Facts)   { f.Decoded = false }
func pastDeadline(f *rules.Facts) { f.Op.Deadline = new(uint64(noon.UnixMilli() - 1)) }
func atDeadline(f *rules.Facts)   { f.Op.Deadline = new(uint64(noon.UnixMilli())) }

func unstamped(f *rules.Facts) {
	f.Op.Stamp = 0
	f.Op.After = 0
}

func versions(expected, current uint64) condition {
	return func(f *rules.Facts) {
		withResource(f)
		f.Op.IfVersion = &expected
		f.Version = current
	}
}

// The store.

func last(stamp uint64) condition { return func(f *rules.Facts) { f.Marks.Last = stamp } }

func pruned(stamp uint64) condition {
	return func(f *rules.Facts) { f.Marks = rules.Marks{Last: stamp, Pruned: stamp} }
}

func acceptedFor(copies ...rules.Origin) condition {
	return func(f *rules.Facts) {
		result := wire.Result{Status: wire.Accepted, Body: []byte{7}}
		f.Record = rules.Record{Fingerprint: thisContent, Age: 100, Answered: copies, Result: result}
	}
}

// started adds one call of an external handler to the record.
func started(f *rules.Facts) {
	external(f)
	f.Record.Fingerprint = thisContent
	f.Record.Starts++
}

func failed(times uint64, ago time.Duration) condition {
	return func(f *rules.Facts) {
		f.Record.Failures = times
		f.Record.FailedAt = f.SystemTime.Add(-ago).UnixMilli()
	}
}

// The receiver.

func external(f *rules.Facts)      { f.Handler = rules.External }
func transactional(f *rules.Facts) { f.Handler = rules.Transactional }
func noHandler(f *rules.Facts)     { f.Handler = rules.NoHandler }
func running(f *rules.Facts)       { f.Running = true }
func noMemory(f *rules.Facts)      { f.NoMemory = true }
func keepsDying(f *rules.Facts)    { f.Deaths.AtLimit = true }
func skipWaits(f *rules.Facts)     { f.SkipWaits = true }
func shuttingDown(f *rules.Facts)  { f.ShuttingDown = true }

func startDelay(wait time.Duration) condition {
	return func(f *rules.Facts) { f.Deaths.StartDelay = wait }
}

// outcome puts a decision in a few words, such as "rejected stale" or "retry 400ms".
func outcome(d rules.Decision) string {
	switch d.Next {
	case rules.DecodePayload:
		return "decode"
	case rules.CallHandler:
		return "call"
	}
	text := string(d.Answer.Status)
	if d.Answer.Code != "" {
		text += " " + d.Answer.Code
	}
	if d.Answer.Wait != 0 {
		text += fmt.Sprintf(" %dms", d.Answer.Wait)
	}
	if d.Answer.Replayed {
		text += " replayed"
	}
	return text
}
