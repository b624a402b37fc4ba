package rules_test

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// precedence has one case for each way in which Decide can end, strongest first.
var precedence = []struct {
	name      string
	condition condition
	want      string
	notice    rules.Notice
}{
	{"R1 running", running, "in-progress", rules.NoNotice},
	{"R2 its turn has not come", last(9), "blocked", rules.NoNotice},
	{"R3 pruned", pruned(20), "forgotten", rules.NoNotice},
	{"R4 other content", otherContent, "mismatch", rules.NoNotice},
	{"R4 a repeat", acceptedFor(otherCopy), "accepted replayed", rules.NoNotice},
	{"R5 stale", last(20), "rejected stale", rules.NoNotice},
	{"R5 cancelled", cancelled, "rejected cancelled", rules.NoNotice},
	{"R5 past its deadline", pastDeadline, "rejected deadline-passed", rules.NoNotice},
	{"R5 requires an unknown field", unknownField, "rejected unsupported", rules.NoNotice},
	{"R5 no handler", noHandler, "rejected unknown-kind", rules.AppsDisagree},
	{"R5 a resource for an external handler", external, "rejected unsupported", rules.NoNotice},
	{"R17 keeps killing the process", keepsDying, "rejected failed", rules.KeepsDying},
	{"R17 waits for its turn after a death", startDelay(300 * time.Millisecond), "retry 300ms", rules.NoNotice},
	{"R5 the payload has yet to be tried", notDecoded, "decode", rules.NoNotice},
	{"R5 a bad payload", badPayload, "rejected bad-payload", rules.AppsDisagree},
	{"R5 another version", versions(3, 4), "rejected precondition-failed", rules.NoNotice},
	{"R10 failed a moment ago", failed(1, 0), "retry 1000ms", rules.NoNotice},
	{"R6 nothing in the way", func(*rules.Facts) {}, "call", rules.NoNotice},
}

// Each case is tried with the conditions of all the weaker ones in force too.
func TestTheFirstRuleThatAppliesDecides(t *testing.T) {
	f := given()
	for _, c := range slices.Backward(precedence) {
		c.condition(f)
		d := rules.Decide(f)
		equal(t, c.name, outcome(d), c.want)
		equal(t, c.name+": the notice", d.Notice, c.notice)
	}
}

func TestDecideAtTheEdgeOfEachRule(t *testing.T) {
	requiresAll := func(f *rules.Facts) {
		f.Op.Requires = strings.Fields("type id kind payload stamp after resource if_version deadline cancel requires")
	}
	earlierCopy := rules.Origin{Outbox: thisOutbox, Stamp: 5}
	for _, c := range []struct {
		name  string
		facts *rules.Facts
		want  string
	}{
		{"R2 comes before R3", given(pruned(20), last(9)), "blocked"},
		{"R3 a stamp just above pruned runs", given(pruned(19)), "call"},
		{"R3 a pruned stamp with no record is forgotten", given(pruned(20)), "forgotten"},
		{"R3 a record that lists the copy still answers", given(pruned(20), acceptedFor(thisCopy)), "accepted replayed"},
		{"R3 another stamp of the outbox is not this copy", given(pruned(20), acceptedFor(earlierCopy)), "forgotten"},
		{"R3 and R5 pass over an operation with no stamp", given(pruned(20), unstamped), "call"},
		{"R5 a stamp just above last is not stale", given(last(19)), "call"},
		{"R5 the deadline itself is in time", given(atDeadline), "call"},
		{"R5 the resource's version meets the precondition", given(versions(4, 4)), "call"},
		{"R5 a later version does not", given(versions(5, 4)), "rejected precondition-failed"},
		{"R5 if_version 0 means that there is none yet", given(versions(0, 4)), "rejected precondition-failed"},
		{"V3 every field of version 1 may be required", given(requiresAll), "call"},

		{"R9 an external handler waits for memory", given(external, noMemory, notDecoded), "retry 1000ms"},
		{"R9 a transactional one does not", given(noMemory), "call"},
		{"R10 an early copy gets the rest of the wait", given(failed(2, 500*time.Millisecond)), "retry 1500ms"},
		{"R10 the wait is over", given(failed(2, 2*time.Second)), "call"},
		{"R10 a clock that was set back ends the wait", given(failed(2, -time.Millisecond)), "call"},
		{"R10 more failures than waits get the last wait", given(failed(9, 0)), "retry 3000ms"},
		{"R10 a failure does not bind the ID to its content", given(failed(1, time.Hour), otherContent), "call"},
		{"R10 the wait can be skipped", given(failed(1, 0), skipWaits), "call"},
		{"R17 a distant turn is asked about each second", given(startDelay(time.Minute)), "retry 1000ms"},
		{"R17 the turn can be skipped", given(startDelay(time.Minute), skipWaits), "call"},

		{"X3 a start refuses other content", given(started, otherContent), "mismatch"},
		{"X3 a start is never stale, cancelled or late", given(started, last(20), cancelled, pastDeadline), "call"},
		{"X4 unsupported", given(started, unknownField), "forgotten unsupported"},
		{"X4 unknown-kind", given(started, noHandler), "forgotten unknown-kind"},
		{"X4 bad-payload", given(started, badPayload), "forgotten bad-payload"},
		{"X4 failed", given(started, keepsDying), "forgotten failed"},
	} {
		equal(t, c.name, outcome(rules.Decide(c.facts)), c.want)
	}
}

func TestR13NothingIsWrittenWithoutAFinalAnswerOrAStart(t *testing.T) {
	for _, f := range []*rules.Facts{
		given(running), given(last(9)), given(startDelay(time.Second)), given(notDecoded), given(failed(1, 0)), given(),
	} {
		d := rules.Decide(f)
		equal(t, outcome(d)+": the record", d.RecordChange, rules.KeepRecord)
		equal(t, outcome(d)+": the marks", d.Marks, f.Marks)
	}
}

func TestR9MemoryIsKeptOnlyForAnOperationThatWaitsForIt(t *testing.T) {
	equal(t, "without memory", rules.Decide(given(external, noMemory)).WaitsForMemory, true)
	equal(t, "with another reason first", rules.Decide(given(external, noMemory, startDelay(time.Second))).WaitsForMemory, false)
	equal(t, "with memory", rules.Decide(given(external)).WaitsForMemory, false)
}

func TestR3ForgottenIsNotStored(t *testing.T) {
	f := given(pruned(20))
	equal(t, "the decision", rules.Decide(f), rules.Decision{Answer: wire.Result{Status: wire.Forgotten}, Marks: f.Marks})
}

func TestR4ARepeatGetsTheStoredResult(t *testing.T) {
	d := rules.Decide(given(acceptedFor(thisCopy), last(30)))
	equal(t, "the answer", d.Answer, wire.Result{Status: wire.Accepted, Body: []byte{7}, Replayed: true})
	equal(t, "a copy that is listed already", d.RecordChange, rules.KeepRecord)
	equal(t, "R13 last never falls", d.Marks.Last, 30)

	d = rules.Decide(given(acceptedFor(), unstamped))
	equal(t, "a copy with no stamp", d.RecordChange, rules.KeepRecord)
}

func TestR4ANewCopyIsListedAndChangesNothingElse(t *testing.T) {
	for name, f := range map[string]*rules.Facts{
		"R4 the same content": given(acceptedFor(otherCopy)),
		"R4 other content":    given(acceptedFor(otherCopy), otherContent),
		"X3 other content":    given(started, otherContent),
	} {
		want := f.Record
		want.Answered = append(slices.Clone(want.Answered), thisCopy)
		d := rules.Decide(f)
		equal(t, name+": the change", d.RecordChange, rules.PutRecord)
		equal(t, name+": the record", d.Record, want)
		equal(t, name+": R13 last", d.Marks.Last, 20)
	}
}

func TestR4ListingACopyDoesNotWriteToTheCallersMemory(t *testing.T) {
	memory := []rules.Origin{otherCopy, {}}
	rules.Decide(given(acceptedFor(memory[:1]...)))
	equal(t, "the spare capacity of the record's list", memory[1], rules.Origin{})
}

func TestR5ARefusalIsStored(t *testing.T) {
	d := rules.Decide(given(versions(3, 4)))
	want := rules.Record{Fingerprint: thisContent, Age: 500, Answered: []rules.Origin{thisCopy}, Result: d.Answer}
	equal(t, "the change", d.RecordChange, rules.PutRecord)
	equal(t, "the record", d.Record, want)
	equal(t, "R13 last", d.Marks.Last, 20)
	equal(t, "the version in the answer", d.Answer.Version, new(uint64(4)))
	equal(t, "the new version", d.Version, 0)
}

func TestWouldDecodeAgreesWithDecide(t *testing.T) {
	conditions := []condition{
		last(20), unstamped, cancelled, pastDeadline, unknownField, withResource,
		external, noHandler, keepsDying, startDelay(time.Second), noMemory, skipWaits,
	}
	for subset := range 1 << len(conditions) {
		f := given(notDecoded)
		for i, apply := range conditions {
			if subset&(1<<i) != 0 {
				apply(f)
			}
		}
		d := rules.Decide(f)
		if rules.WouldDecode(f) != (d.Next == rules.DecodePayload) {
			t.Fatalf("WouldDecode disagrees with %q for %+v in %+v", outcome(d), f.Op, f)
		}
	}
}

func TestX1AStartIsWrittenBeforeAnExternalCall(t *testing.T) {
	f := given(external)
	d := rules.Decide(f)
	start := rules.Record{Fingerprint: thisContent, Age: 500, Starts: 1, CallKey: d.Record.CallKey}
	equal(t, "the decision", d, rules.Decision{Next: rules.CallHandler, Marks: f.Marks, RecordChange: rules.PutRecord, Record: start})
}

func TestX5EveryCallUnderOneStartHasOneKey(t *testing.T) {
	first := rules.Decide(given(external)).Record
	f := given(external)
	f.Record = first
	f.Outbox = otherOutbox
	second := rules.Decide(f).Record
	equal(t, "the key", second.CallKey, first.CallKey)
	equal(t, "the starts", second.Starts, 2)
}

func TestX5TheKeyDiffersBetweenOperations(t *testing.T) {
	// The first half of the SHA-256 of the outbox, the stamp and "clip\x00a1".
	key := rules.Decide(given(external)).Record.CallKey
	equal(t, "the key", hex.EncodeToString(key[:]), "692f2c3ae5492db6f290fd32d58f8043")

	for name, change := range map[string]condition{
		"sender": func(f *rules.Facts) { f.From = "mail" },
		"ID":     func(f *rules.Facts) { f.Op.ID = "a2" },
		"outbox": func(f *rules.Facts) { f.Outbox = otherOutbox },
		"stamp":  func(f *rules.Facts) { f.Op.Stamp = 21 },
	} {
		if rules.Decide(given(external, change)).Record.CallKey == key {
			t.Errorf("another %s gives the same key", name)
		}
	}
}
