package rules_test

import (
	"testing"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

func TestCheckHello(t *testing.T) {
	for _, c := range []struct {
		name  string
		first wire.Message
		want  string
	}{
		{"V1 one version in common is enough", &wire.Hello{Versions: []uint64{2, 1}, To: "notes"}, ""},
		{"V1 no version in common", &wire.Hello{Versions: []uint64{2}, To: "notes"}, wire.UnsupportedVersion},
		{"M3 meant for another app", &wire.Hello{Versions: []uint64{1}, To: "mail"}, wire.WrongReceiver},
		{"D10 the version is checked first", &wire.Hello{Versions: []uint64{2}, To: "mail"}, wire.UnsupportedVersion},
		{"M4 not a hello", &wire.Op{}, wire.BadMessage},
	} {
		hello, err := rules.CheckHello("notes", c.first)
		equal(t, c.name, codeOf(err), c.want)
		equal(t, c.name+": whether it is returned", hello == c.first, c.want == "")
	}
}

func TestCheckRequest(t *testing.T) {
	for _, c := range []struct {
		name      string
		request   wire.Message
		hasOutbox bool
		want      string
	}{
		{"M4 a stamp with an outbox", &wire.Op{Stamp: 1}, true, ""},
		{"M4 a stamp without one", &wire.Op{Stamp: 1}, false, wire.BadMessage},
		{"M4 a plain operation needs none", &wire.Op{}, false, ""},
		{"M4 nor does a lookup", &wire.Lookup{}, false, ""},
		{"M4 settle does", &wire.Settle{UpTo: 11}, false, wire.BadMessage},
		{"P2 settle up to last", &wire.Settle{UpTo: 10}, true, ""},
		{"P2 settle above last", &wire.Settle{UpTo: 11}, true, wire.BadSettle},
		{"M4 a second hello", &wire.Hello{}, true, wire.BadMessage},
		{"M4 a result", &wire.Result{}, true, wire.BadMessage},
		{"F9 the sender's error", &wire.Error{Code: wire.Timeout}, true, notSentBack},
	} {
		err := rules.CheckRequest(c.request, c.hasOutbox, rules.Marks{Last: 10})
		equal(t, c.name, codeOf(err), c.want)
	}
}

func TestGreet(t *testing.T) {
	before := rules.Marks{Last: 10, Settled: 6, Pruned: 4, Lost: 2}
	for _, c := range []struct {
		name    string
		settled uint64
		want    rules.Marks
		loss    bool
	}{
		{"P1 settled rises as far as last", 10, rules.Marks{Last: 10, Settled: 10, Pruned: 4, Lost: 2}, false},
		{"R13 a restored sender lowers nothing", 1, before, false},
		{"P5 above last, answers were lost", 11, rules.Marks{Last: 11, Settled: 11, Pruned: 11, Lost: 11}, true},
	} {
		marks := before
		loss := marks.Greet(c.settled)
		equal(t, c.name, marks, c.want)
		equal(t, c.name+": the loss", loss, c.loss)
	}
}

func TestP1P4SettledAndPrunedOnlyRise(t *testing.T) {
	marks := rules.Marks{Last: 10}
	marks.Settle(8)
	marks.Settle(7)
	marks.Prune(5)
	marks.Prune(4)
	equal(t, "the marks", marks, rules.Marks{Last: 10, Settled: 8, Pruned: 5})
}
