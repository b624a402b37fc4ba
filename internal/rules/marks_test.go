package rules_test

import (
	"testing"

	"github.com/localhandoff/handoff/internal/rules"
)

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
