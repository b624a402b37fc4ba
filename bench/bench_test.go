//go:build linux

package main

import (
	"encoding/xml"
	"os"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/bench/internal/worker"
)

// failureOf returns the reason for which fn abandons its measurement, if it does.
func failureOf(fn func()) (err error) {
	defer catch(&err)
	fn()
	return nil
}

func TestARunIsCheckedAgainstTheStore(t *testing.T) {
	b := &bench{work: t.TempDir(), ctx: t.Context(), built: map[string]string{}}
	r := b.newRun(handoffWith("ordered"))
	defer r.close()
	r.open()
	r.sender.doJob(worker.Load, worker.Job{Callers: 4, Ops: 40, Size: worker.UsualSize, RejectEvery: 10})
	tally := r.sender.do(worker.Settle).Tally
	if want := uint64(warmUpOps + 36 + 1); tally.Count != want {
		t.Errorf("%d effects, want %d", tally.Count, want)
	}
	if err := failureOf(func() { r.verify(tally) }); err != nil {
		t.Error(err)
	}
	tally.Add(tally.Count+1, 1)
	if failureOf(func() { r.verify(tally) }) == nil {
		t.Error("a result with no effect went unnoticed")
	}
}

func TestATallyNoticesSwappedResults(t *testing.T) {
	var swapped, reordered worker.Tally
	swapped.Add(1, 2)
	swapped.Add(2, 1)
	reordered.Add(2, 2)
	reordered.Add(1, 1)
	if swapped == filled(2) || reordered != filled(2) {
		t.Errorf("in order %v, reordered %v, swapped %v", filled(2), reordered, swapped)
	}
}

func TestRatiosAreToTheBestPeerOfEachFigure(t *testing.T) {
	m := comparison{contenders: []contender{contenders[0], contenders[2], contenders[3], floor}, callers: []int{64}, results: results{
		"handoff 64": {rate: series{100, 900, 300}, p50: series{1}, p99: series{6}},
		"sqlite 64":  {rate: series{50}, p50: series{4}, p99: series{4}},
		"redis 64":   {rate: series{100}, p50: series{2}, p99: series{8}},
	}}
	if got, want := m.ratios(), "| 3.00× | 0.50× | **1.50×, missed** |"; !strings.Contains(got, want) {
		t.Errorf("no %q in\n%s", want, got)
	}
	if err := xml.Unmarshal([]byte(m.chart()), new(struct{})); err != nil {
		t.Errorf("the chart: %v", err)
	}
}

func TestThePageHasAPlaceForEachScenario(t *testing.T) {
	page := string(must(os.ReadFile(pagePath)))
	for _, s := range scenarios {
		once := splice(page, s.name, "first figures\n")
		if twice := splice(once, s.name, "later figures\n"); twice != strings.Replace(once, "first figures", "later figures", 1) {
			t.Errorf("writing %s again changed more than its figures", s.name)
		}
	}
	if failureOf(func() { splice(page, "unknown", "") }) == nil {
		t.Error("missing markers went unnoticed")
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	for _, args := range []string{"-callers 0", "-callers 1,x", "-seconds 0", "-rounds 0", "-scale 2", "compare"} {
		if _, err := parse(strings.Fields(args)); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}
