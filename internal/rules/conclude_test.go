package rules_test

import (
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

func TestConclude(t *testing.T) {
	const keep, put, remove = rules.KeepRecord, rules.PutRecord, rules.DeleteRecord
	var (
		success   = rules.Verdict{Ending: rules.Succeeded}
		rejection = rules.Verdict{Ending: rules.Rejected, Code: "full"}
		notNow    = rules.Verdict{Ending: rules.AskedRetry}
		shortage  = rules.Verdict{Ending: rules.Shortage}
		failure   = rules.Verdict{Ending: rules.Failed}
		bug       = rules.Verdict{Ending: rules.Bug}
	)
	for _, c := range []struct {
		name    string
		facts   *rules.Facts
		verdict rules.Verdict
		want    string
		change  rules.RecordChange
	}{
		{"R7 success is stored", given(), success, "accepted", put},
		{"R7 even during shutdown", given(shuttingDown), success, "accepted", put},
		{"R8 a rejection is stored with its code", given(), rejection, "rejected full", put},
		{"R8 or with a plain one", given(), rules.Verdict{Ending: rules.Rejected}, "rejected rejected", put},
		{"R8 an external handler's own rejection stands", given(started), rejection, "rejected full", put},

		{"R9 a request for a retry stores nothing", given(), notNow, "retry", keep},
		{"R9 its wait is rounded up", given(), rules.Verdict{Ending: rules.AskedRetry, Wait: time.Millisecond + 1}, "retry 2ms", keep},
		{"R9 a negative wait is none", given(), rules.Verdict{Ending: rules.AskedRetry, Wait: -time.Second}, "retry", keep},
		{"R9 a rejection during shutdown does not count", given(shuttingDown), rejection, "retry", keep},
		{"R9 nor does a failure", given(shuttingDown, failed(3, 0)), failure, "retry", keep},
		{"R9 a shortage is not a failure", given(failed(3, 0)), shortage, "retry 1000ms", keep},

		{"R10 the first failure gets the first wait", given(), failure, "retry 1000ms", put},
		{"R10 the third gets the third", given(failed(2, 0)), failure, "retry 3000ms", put},
		{"R10 the one after the last wait is final", given(failed(3, 0)), failure, "rejected failed", put},
		{"R10 a bug gets two waits", given(failed(1, 0)), bug, "retry 2000ms", put},
		{"R10 and no third", given(failed(2, 0)), bug, "rejected failed", put},
		{"R10 or none, if the app has none", given(func(f *rules.Facts) { f.FailureWaits = nil }), bug, "rejected failed", put},

		{"X2 a retry takes back the only start", given(started), notNow, "retry", remove},
		{"X2 even during shutdown", given(started, shuttingDown), notNow, "retry", remove},
		{"X2 but not an earlier call's start", given(started, started), notNow, "retry", put},
		{"X2 nor the count of failures", given(started, failed(1, 0)), notNow, "retry", put},
		{"X2 a transactional call has no start to take back", given(started, transactional), notNow, "retry", keep},
		{"X2 a start that is missing is not taken back", given(external), notNow, "retry", keep},
		{"X2 the start stands after a shortage", given(started), shortage, "retry 1000ms", keep},
		{"X2 and after a shutdown", given(started, shuttingDown), failure, "retry", keep},
		{"X4 the last failure under a start is forgotten", given(started, failed(3, 0)), failure, "forgotten failed", put},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := rules.Conclude(c.facts, c.verdict)
			equal(t, "the outcome", outcome(d), c.want)
			equal(t, "the change", d.RecordChange, c.change)

			final := d.Answer.Status.Final()
			equal(t, "R11 whether a result is stored", d.Record.HasResult(), final)
			equal(t, "R13 whether last has risen", d.Marks.Last > c.facts.Marks.Last, final)
		})
	}
}

func TestR7SuccessGivesOnlyAResourceANewVersion(t *testing.T) {
	success := rules.Verdict{Ending: rules.Succeeded, Body: []byte{7}}
	d := rules.Conclude(given(), success)
	equal(t, "the answer with no resource", d.Answer, wire.Result{Status: wire.Accepted, Body: []byte{7}})
	equal(t, "the version with no resource", d.Version, 0)

	now := uint64(noon.UnixMicro())
	for current, want := range map[uint64]uint64{4: now, now + 5: now + 6} {
		d = rules.Conclude(given(versions(current, current)), success)
		equal(t, "the version to store", d.Version, want)
		equal(t, "the answer", d.Answer, wire.Result{Status: wire.Accepted, Body: []byte{7}, Version: &want})
		equal(t, "the stored result", d.Record.Result, d.Answer)
	}
}

func TestR10AFailureIsCountedAndLeavesTheStart(t *testing.T) {
	f := given(started, failed(1, time.Minute))
	d := rules.Conclude(f, rules.Verdict{Ending: rules.Failed})
	want := rules.Record{Fingerprint: thisContent, Age: 500, Starts: 1, Failures: 2, FailedAt: f.SystemTime.UnixMilli()}
	equal(t, "the record", d.Record, want)
}

func TestR10TheDefaultTriesSpanAMinute(t *testing.T) {
	var total time.Duration
	for _, wait := range rules.DefaultFailureWaits {
		total += wait
	}
	equal(t, "the sum of the waits", total, time.Minute)
}

func TestX2ARetryTakesBackOneStart(t *testing.T) {
	d := rules.Conclude(given(started, started), rules.Verdict{Ending: rules.AskedRetry})
	equal(t, "the record", d.Record, given(started).Record)
}

func TestOnlyFaultsAreBroughtToTheDevelopersNotice(t *testing.T) {
	for ending, want := range map[rules.Ending]rules.Notice{
		rules.Succeeded:  rules.NoNotice,
		rules.Rejected:   rules.NoNotice,
		rules.AskedRetry: rules.NoNotice,
		rules.Shortage:   rules.SystemIsShort,
		rules.Failed:     rules.HandlerHasFailed,
		rules.Bug:        rules.HandlerHasFailed, // for the last time
	} {
		d := rules.Conclude(given(failed(2, 0)), rules.Verdict{Ending: ending})
		equal(t, "the notice for "+outcome(d), d.Notice, want)
	}
}

func TestF11AHandlersTextIsCutToTheLimits(t *testing.T) {
	long := strings.Repeat("x", 2*wire.MaxMessage)
	for _, ending := range []rules.Ending{rules.Rejected, rules.AskedRetry, rules.Shortage, rules.Failed} {
		answer := rules.Conclude(given(), rules.Verdict{Ending: ending, Code: long, Message: long}).Answer
		answer.ID = "a1"
		equal(t, "the fault in the answer", wire.Check(&answer), nil)
		equal(t, "whether the message is the handler's", strings.HasPrefix(answer.Message, "xxx"), true)
	}
}
