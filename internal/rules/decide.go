package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/wire"
)

// Decide applies R1 to R6 to an operation. The first that applies decides.
func Decide(f *Facts) Decision {
	record := &f.Record
	sameContent := record.Fingerprint == f.Fingerprint
	switch {
	case f.Running: // R1: only the call that is running can say
		return f.answer(wire.Result{Status: wire.InProgress})
	case f.Op.After > f.Marks.Last: // R2: the operation before it has no final answer
		return f.answer(wire.Result{Status: wire.Blocked})
	case f.stampUpTo(f.Marks.Pruned) && !record.lists(f.origin()): // R3: it may have run, and its record is gone
		return f.answer(wire.Result{Status: wire.Forgotten})
	case record.HasResult() && sameContent: // R4: a repeat
		return f.answerFromRecord(record.replay())
	case (record.HasResult() || record.hasStart()) && !sameContent: // R4, X3: the ID is taken
		return f.answerFromRecord(wire.Result{Status: wire.Mismatch})
	}
	if refusal, notice, found := f.refusalBeforeDecoding(); found { // R5
		return f.storeRefusal(refusal, notice)
	}
	if decision, found := f.reasonNotToStart(); found { // R9, R17
		return decision
	}
	if !f.Decoded {
		return Decision{Next: DecodePayload, Marks: f.Marks}
	}
	if refusal, notice, found := f.refusalAfterDecoding(); found { // R5
		return f.storeRefusal(refusal, notice)
	}
	if wait := record.waitLeft(f.FailureWaits, f.SystemTime); wait > 0 && !f.SkipWaits { // R10
		return f.answer(retry(wait, "the handler failed a moment ago"))
	}
	return f.callHandler() // R6
}

// WouldDecode reports whether [Decide] would ask for the payload, if the operation
// had no record and its turn had come. So a payload can be decoded ahead, and yet
// none of the app's code runs for an operation that is stale or keeps killing the process.
//
// It does not need the facts that come from a transaction. With no Now, no deadline has passed.
func WouldDecode(f *Facts) bool {
	_, _, refused := f.refusalBeforeDecoding()
	_, putOff := f.reasonNotToStart()
	return !refused && !putOff
}

// refusalBeforeDecoding is the part of R5 that needs no decoded payload, and R17.
// Decoding can run the app's code, so that may be what kills the process.
func (f *Facts) refusalBeforeDecoding() (refusal wire.Result, notice Notice, found bool) {
	op := f.Op
	// An external handler that may have had its effect must be asked again (X3).
	if !f.Record.hasStart() {
		switch {
		case f.stampUpTo(f.Marks.Last):
			return rejected(handoff.CodeStale, "it comes from a restored or copied outbox, and never ran"), NoNotice, true
		case op.Cancel:
			return rejected(handoff.CodeCancelled, "the sender cancelled it"), NoNotice, true
		case op.Deadline != nil && f.Now.UnixMilli() > int64(*op.Deadline):
			return rejected(handoff.CodeDeadlinePassed, "its deadline has passed"), NoNotice, true
		}
	}
	unknownField := slices.IndexFunc(op.Requires, isUnknownField)
	switch {
	case unknownField >= 0:
		message := fmt.Sprintf("%s does not know the field %.255q", f.Name, op.Requires[unknownField])
		return rejected(handoff.CodeUnsupported, message), NoNotice, true
	case f.Handler == NoHandler:
		message := fmt.Sprintf("%s has no handler for %q", f.Name, op.Kind)
		return rejected(handoff.CodeUnknownKind, message), AppsDisagree, true
	case f.Handler == External && op.Resource != "":
		message := fmt.Sprintf("the handler for %q keeps no resource versions", op.Kind)
		return rejected(handoff.CodeUnsupported, message), NoNotice, true
	case f.Deaths.AtLimit:
		message := fmt.Sprintf("%s died at least %d times in the handler for this operation", f.Name, DeathLimit)
		return rejected(handoff.CodeFailed, message), KeepsDying, true
	}
	return wire.Result{}, NoNotice, false
}

// knownFields are those that an operation may name in "requires" (V3).
var knownFields = []string{"type", "id", "kind", "payload", "stamp", "after", "resource", "if_version", "deadline", "cancel", "requires"}

func isUnknownField(name string) bool { return !slices.Contains(knownFields, name) }

// reasonNotToStart answers retry to an operation whose handler cannot be started yet.
func (f *Facts) reasonNotToStart() (d Decision, found bool) {
	switch {
	case f.Deaths.StartDelay > 0 && !f.SkipWaits:
		// The start comes early if those ahead finish, so the sender is to ask again soon.
		wait := min(f.Deaths.StartDelay, time.Second)
		return f.answer(retry(wait, f.Name+" died while several handlers ran, so they start one by one")), true
	case f.Handler == External && f.NoMemory:
		d = f.answer(RetryAfterShortage("other external handlers hold all the memory for large payloads"))
		d.WaitsForMemory = true
		return d, true
	}
	return Decision{}, false
}

// refusalAfterDecoding is the rest of R5.
func (f *Facts) refusalAfterDecoding() (refusal wire.Result, notice Notice, found bool) {
	op := f.Op
	switch {
	case f.BadPayload != nil:
		return rejected(handoff.CodeBadPayload, f.BadPayload.Error()), AppsDisagree, true
	case op.IfVersion != nil && *op.IfVersion != f.Version:
		message := fmt.Sprintf("%q has version %d, not %d", op.Resource, f.Version, *op.IfVersion)
		refusal = rejected(handoff.CodePreconditionFailed, message)
		refusal.Version = new(f.Version)
		return refusal, NoNotice, true
	}
	return wire.Result{}, NoNotice, false
}
