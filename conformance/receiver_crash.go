package conformance

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/localhandoff/handoff/wire"
)

func receiverCrashCases() []Case {
	cases := []Case{
		newCase("clock/jumps", "P6", "", clockJumps),
		newCase("crash/after-reply", "R11 R12 R13", "", crashAfterReply),
		newCase("crash/in-handler", "R11", "", crashInHandler),
		newCase("crash/repeat", "R4 R11", "", repeatAfterCrash),
		newCase("prune/late-copy", "P1 P4 R3", "", lateCopy),
		newCase("prune/started", "P3 X3", "external", pruneStarted),
		newCase("prune/unsettled", "P3", "", pruneUnsettled),
		newCase("restore/receiver", "P5 R3 R13", "", restoredReceiver),
		newCase("restore/sender", "R4 R5", "", restoredSender),
	}
	for i := range 3 {
		cases = append(cases, newCase(fmt.Sprint("random/", i+1), "R2 R4 R11 R12", "", randomReceiver))
	}
	return cases
}

func crashAfterReply(t *trial) {
	t.start()
	var want []string
	for stamp := range uint64(3) {
		id := fmt.Sprint("a", stamp)
		t.checkRow("R12 R13", boxA.hello(0), stamp, 0).ask("R7", add(id, stamp+1, stamp), "accepted")
		t.restart()
		want = append(want, id)
		t.effects("R11 R12", want...)
	}
}

func crashInHandler(t *trial) {
	t.start()
	a := stamped(op("block", "a"), 1, 0)
	t.open().call("R6", a)
	t.restart()
	t.effects("R11")
	t.checkRow("R11", boxA.hello(0), 0, 0).finish("R11", a, "accept", "accepted")
	t.effects("R11", "a")
}

func repeatAfterCrash(t *trial) {
	t.start()
	c := t.open()
	c.ask("R7", op("append", "a"), "accepted")
	c.ask("R8", op("reject", "b"), "rejected refused")
	t.restart()
	c = t.open()
	c.ask("R4 R11", op("append", "a"), "accepted replayed")
	c.ask("R4 R11", op("reject", "b"), "rejected refused replayed")
	t.effects("R11", "a")
}

func restoredReceiver(t *trial) {
	wipe := t.backUp()
	t.start()
	t.open().ask("R7", add("a", 10, 0), "accepted")
	t.quit()
	restore := t.backUp()
	t.start()
	t.open().ask("R7", add("b", 20, 0), "accepted")
	t.kill()
	restore()
	t.start()
	t.effects("", "a")
	t.checkRow("P5", boxA.hello(10), 10, 0)
	t.checkRow("P5", boxA.hello(20), 20, 20)
	t.restart()
	c := t.checkRow("P5 R13", boxA.hello(0), 20, 20)
	c.ask("R4", add("a", 10, 0), "accepted replayed")
	c.ask("P5 R3", add("b", 20, 10), "forgotten")
	c.ask("P5", add("c", 30, 20), "accepted")
	t.effects("R3", "a", "c")

	t.kill()
	wipe()
	t.start()
	t.checkRow("P5", boxA.hello(30), 30, 30).ask("R3", add("a", 10, 0), "forgotten")
	t.effects("R3")
}

func restoredSender(t *trial) {
	t.start()
	c := t.open()
	c.ask("R7", add("a", 10, 0), "accepted")
	c.ask("R7", add("b", 30, 10), "accepted")
	// The copy knows of a, and has enqueued x with a clock that is behind.
	c = t.checkRow("M2", boxA.hello(0), 30, 0)
	c.ask("R4", add("a", 10, 0), "accepted replayed")
	c.ask("R5", add("x", 20, 10), "rejected stale")
	c.ask("R4", add("x", 40, 0), "rejected stale replayed")
	c.ask("R5", add("y", 41, 40), "accepted")
	t.effects("R5", "a", "b", "y")
}

// commit makes the receiver write the outbox's row, for which a settle may be waiting.
func (c *link) commit(stamp uint64) {
	c.ask("P1", stamped(op("reject", fmt.Sprint("commit ", stamp)), stamp, 0), "rejected refused")
}

// passDays moves the clock on a day at a time, with a commit after each move.
func (t *trial) passDays(days int) {
	c := t.openAs(plainHello())
	for range days {
		t.setClock(t.offset + day)
		c.ask("R8", op("reject", t.offset.String()), "rejected refused")
	}
	c.close()
}

// pruned reports whether the records have gone. It insists only if the adapter
// says that it prunes.
func (t *trial) pruned(ids ...string) bool {
	c := t.openAs(plainHello())
	defer c.close()
	story := t.trace
	gone := func() bool {
		t.trace = slices.Clone(story) // only the last look is worth showing
		return !slices.ContainsFunc(ids, func(id string) bool { return c.status(id) != wire.Unknown })
	}
	if t.claimed("prunes") {
		t.until("", `the pruning that the feature "prunes" promises`, gone)
	}
	t.sleep(lull) // for a sweep that is under way to reach what it must not touch
	return gone()
}

func lateCopy(t *trial) {
	t.start()
	c, other := t.open(), t.openAs(boxB.hello(0))
	c.ask("R7", add("a", 10, 0), "accepted")
	other.ask("R4", add("a", 70, 0), "accepted replayed")
	c.send(&wire.Settle{UpTo: 10})
	c.commit(11)
	t.openAs(boxB.hello(70)).commit(71)
	t.passDays(4)
	want := "accepted replayed or forgotten"
	if t.pruned("a") {
		want = "forgotten"
	}
	t.restart()
	t.open().ask("P4 R3", add("a", 10, 0), want)
	t.openAs(boxB.hello(0)).ask("P4 R3", add("a", 70, 0), want)
	t.effects("P4", "a")
	if want == "forgotten" {
		// The ID is free again, but the new record says nothing of the old stamp.
		c = t.open()
		c.ask("R6", add("a", 20, 0), "accepted")
		c.ask("R3", add("a", 10, 0), "forgotten")
	}
}

func pruneUnsettled(t *trial) {
	t.start()
	c := t.open()
	c.ask("R7", add("settled", 10, 0), "accepted")
	c.ask("R7", add("shared", 20, 0), "accepted")
	c.ask("R7", add("unsettled", 30, 0), "accepted")
	t.openAs(boxB.hello(0)).ask("R4", add("shared", 5, 0), "accepted replayed")
	c.send(&wire.Settle{UpTo: 29})
	c.commit(31)
	t.passDays(3)
	c.ask("R7", op("append", "young"), "accepted")
	t.passDays(1)
	t.pruned("settled")
	c.ask("P3", add("unsettled", 30, 0), "accepted replayed")
	c.ask("P3", op("append", "young"), "accepted replayed")
	t.openAs(boxB.hello(0)).ask("P3", add("shared", 5, 0), "accepted replayed")
	t.effects("P3", "settled", "shared", "unsettled", "young")
}

func pruneStarted(t *trial) {
	t.start()
	c := t.open()
	c.ask("R7", op("append", "old"), "accepted")
	c.finish("R10", op("external", "a"), "fail", "retry")
	t.passDays(4)
	t.pruned("old")
	c.ask("P3 X3", op("append", "a"), "mismatch")
}

// clockJumps is worth a day of age in all: only one jump reaches a new date.
func clockJumps(t *trial) {
	t.start()
	a := op("append", "a")
	t.open().ask("R7", a, "accepted")
	for i, offset := range []time.Duration{10 * year, -year, 10 * year, 0, 5 * year} {
		t.setClock(offset)
		if i >= 2 {
			t.restart()
		}
		c := t.open()
		c.ask("R8", op("reject", fmt.Sprint(i)), "rejected refused")
		t.sleep(lull)
		c.ask("P6", a, "accepted replayed")
	}
	t.effects("P6", "a")
}

// randomReceiver delivers one outbox by any route, with repeats, gaps and kills.
func randomReceiver(t *trial) {
	const count = 60
	var ops []*wire.Op
	var want []string
	bodies := map[string][]byte{} // of those that must be accepted
	for i := range uint64(count) {
		o := stamped(op("reject", fmt.Sprint("a", i)), 10*i+10, 10*i)
		if t.random.IntN(4) > 0 {
			o.Kind, want = "append", append(want, o.ID)
			bodies[o.ID] = item(len(want))
		}
		ops = append(ops, o)
	}
	answered := 0 // how many the suite has seen a final answer to
	window := func(from int) []*wire.Op {
		from = min(max(from, 0), count-1)
		return ops[from:min(from+1+t.random.IntN(8), count)]
	}
	send := func(some []*wire.Op) *link {
		c := t.open()
		c.write(opFrames(some))
		return c
	}
	exchange := func(some []*wire.Op) {
		c := send(some)
		for _, o := range some {
			r, i := c.result("M5", o.ID), slices.Index(ops, o)
			if r.Status == wire.Blocked {
				t.check("R2 R12", i > answered, "%q is blocked, though the one before it was answered", o.ID)
				continue
			}
			body, accept := bodies[o.ID]
			right := accept && r.Status == wire.Accepted && bytes.Equal(r.Body, body) || !accept && r.Code == "refused"
			t.check("R2 R4 R11", right, "%q did not get the result of running once, in its turn", o.ID)
			t.check("R4 R12", r.Replayed || i >= answered, "%q was answered before, and is not replayed", o.ID)
			answered = max(answered, i+1)
		}
		c.close()
	}
	t.start()
	for _, move := range t.shuffled(3,
		func() { exchange(window(answered)) },
		func() { exchange(window(t.random.IntN(answered + 1))) },
		func() { exchange(window(answered + 1 + t.random.IntN(3))) },
		func() { send(window(answered)).close() },
		func() { t.drop(boxA, window(answered-t.random.IntN(3))...) },
		func() { t.setClock(time.Duration(t.random.Int64N(int64(20*year))) - 10*year) },
		func() {
			send(window(answered))
			t.sleep(time.Duration(t.random.IntN(3000)) * time.Microsecond)
			t.restart()
		},
	) {
		move()
	}
	exchange(ops)
	t.effects("R2 R4 R11", want...)
}
