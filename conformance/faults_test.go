package conformance

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Each fault must fail its case on the given rule, and without the fault the
// same model must pass that case.
var faults = map[Role][]struct{ fault, catcher, rule string }{
	Receiver: {
		{"no deduplication", "repeat/lost-reply", "R4"},
		{"deduplication only in memory", "crash/repeat", "R11"},
		{"reply before commit", "crash/after-reply", "R12"},
		{"rows only in memory", "crash/after-reply", "R13"},
		{"effect and record in separate transactions", "crash/in-handler", "R11"},
		{"no fingerprint", "repeat/other-content", "R4"},
		{"one key for all senders", "repeat/keys", "R15"},
		{"a rejected handler's writes kept", "handler/reject", "R8"},
		{"storing retry", "handler/retry", "R9"},
		{"a rerun after pruning", "prune/late-copy", "R3"},
		{"pruning what is unsettled", "prune/unsettled", "P3"},
		{"pruning what is young", "prune/unsettled", "P3"},
		{"age by the wall clock", "clock/jumps", "P6"},
		{"ignoring after", "order/after", "R2"},
		{"precondition before lookup", "repeat/precondition", "R4"},
		{"running what is stale", "restore/sender", "R5"},
		{"no notice of a restore", "restore/receiver", "P5"},
		{"no checksum on drop files", "drop/bad", "D8"},
	},
	Sender: {
		{"a new ID on each retry", "repeat/lost-reply", "S1"},
		{"an outbox only in memory", "crash/after-enqueue", "S6"},
		{"settling before storing", "crash/after-settle", "S11"},
		{"no settled in hello", "settle/in-hello", "S11"},
		{"a new identity at each launch", "outbox/identity", "S5"},
		{"stamps from the clock alone", "clock/jumps", "S7"},
		{"ignoring last", "restore/sender", "S7"},
		{"ignoring lost", "restore/receiver", "S12"},
		{"no after", "order/after", "S8"},
		{"taking answers behind the head", "order/head-first", "S9"},
		{"an unknown status taken as final", "answers/unknown-status", "V2"},
		{"dropping all at each launch", "drop/only-new", "D3"},
		{"a dropped mark that never falls", "drop/rest", "D4"},
		{"keeping drop files", "drop/clean-up", "D4"},
	},
}

func only(names ...string) *regexp.Regexp {
	return regexp.MustCompile("^(" + strings.Join(names, "|") + ")$")
}

func TestFaultsAreCaught(t *testing.T) {
	t.Parallel()
	for role, all := range faults {
		for _, f := range all {
			t.Run(string(role)+"/"+f.fault, func(t *testing.T) {
				result := runOne(t, Config{Role: role, Command: adapter(string(role), f.fault), Filter: only(f.catcher)})
				if result.Verdict != Fail || !slices.Contains(result.Broken, f.rule) || strings.Contains(result.Message, "ran out") {
					t.Errorf("want a failure on %s, other than by time-out; got\n%v", f.rule, result)
				}
				t.Log(result.reason())
			})
		}
	}
}

func TestModelsPassWithoutFaults(t *testing.T) {
	t.Parallel()
	for role, all := range faults {
		var names []string
		for _, f := range all {
			names = append(names, f.catcher)
		}
		t.Run(string(role), func(t *testing.T) {
			if report := Test(t, Config{Role: role, Command: adapter(string(role), ""), Filter: only(names...)}); report.count(Skip) > 0 {
				t.Error("cases were skipped")
			}
		})
	}
}

func TestPlainProfile(t *testing.T) {
	t.Parallel()
	report := Test(t, Config{Role: Sender, Command: adapter("plain", "")})
	for i, c := range Cases(Sender) {
		if skipped := report.Results[i].Verdict == Skip; skipped != (c.Needs != "") {
			t.Errorf("%s needs %q, and its verdict is %s", c.Name, c.Needs, report.Results[i].Verdict)
		}
	}
}
