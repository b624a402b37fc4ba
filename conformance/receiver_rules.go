package conformance

import (
	"bytes"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
	"github.com/localhandoff/handoff/wire"
)

func receiverRuleCases() []Case {
	return []Case{
		newCase("lookup/changes-nothing", "R16", "", lookups),
		newCase("order/after", "R2 R13", "", orderByAfter),
		newCase("repeat/at-once", "R4 R15", "", concurrentCopies),
		newCase("repeat/keys", "R15", "", keys),
		newCase("repeat/lost-reply", "R4 R6", "", lostReply),
		newCase("repeat/other-content", "R4", "", otherContent),
		newCase("repeat/precondition", "R4", "", repeatedPrecondition),
		newCase("rules/deadline", "R4 R5", "", deadlines),
		newCase("rules/precedence", "R4 R5 R13", "", precedence),
		newCase("rules/versions", "R5 R7", "", versions),
		newCase("settle/above-last", "P2", "", settleAboveLast),
	}
}

func lostReply(t *trial) {
	t.start()
	c := t.open()
	c.send(add("a", 1, 0))
	c.close()
	t.until("R6", "the effect whose reply was lost", func() bool { return len(t.list()) > 0 })
	c = t.open()
	c.ask("R6", add("b", 2, 1), "accepted")
	r := c.ask("R4", add("a", 1, 0), "accepted replayed")
	t.check("R4", bytes.Equal(r.Body, item(1)), "the replayed body is not the first one")
	t.effects("R4", "a", "b")
}

func concurrentCopies(t *trial) {
	t.start()
	links := []*link{t.open(), t.open(), t.open(), t.openAs(boxB.hello(0)), t.openAs(plainHello())}
	a := op("append", "a")
	for _, c := range links {
		c.send(a, a)
	}
	ran := 0
	for _, c := range append(links, links...) {
		if !c.answer("R4 R15", "a", "accepted or accepted replayed").Replayed {
			ran++
		}
	}
	t.check("R4", ran == 1, "%d of the answers are not marked as replayed", ran)
	t.effects("R4 R15", "a")
}

func keys(t *trial) {
	t.start()
	t.open().ask("R7", add("a", 5, 0), "accepted")
	t.openAs(boxB.hello(0)).ask("R15", add("a", 9, 0), "accepted replayed")
	t.openAs(plainHello()).ask("R15", op("append", "a"), "accepted replayed")
	// These would be one key to a store that joins the two parts, or folds case.
	for _, key := range [][2]string{{"suite.other", "a"}, {senderName, "A"}, {"x", "ya"}, {"xy", "a"}} {
		hello := plainHello()
		hello.From = key[0]
		t.openAs(hello).ask("R15", op("append", key[1]), "accepted")
	}
	t.effects("R15", "a", "a", "A", "ya", "a")
}

func onResource(o *wire.Op, name string, ifVersion *uint64) *wire.Op {
	return with(o, func(o *wire.Op) { o.Resource, o.IfVersion = name, ifVersion })
}

func otherContent(t *trial) {
	t.start()
	c := t.open()
	a := onResource(op("append", "a"), "list", nil)
	c.ask("R7", a, "accepted")
	for _, change := range []func(*wire.Op){
		func(o *wire.Op) { o.Payload = item(control.Payload{Text: "b"}) },
		func(o *wire.Op) { o.Payload = append([]byte{0xb8, 1}, o.Payload[1:]...) }, // the same value in other bytes
		func(o *wire.Op) { o.Kind = "retry" },
		func(o *wire.Op) { o.Resource = "" },
		func(o *wire.Op) { o.IfVersion = new(uint64(0)) },
	} {
		c.ask("R4", with(a, change), "mismatch")
	}
	c.ask("R4", with(a, func(o *wire.Op) { o.Cancel, o.Deadline, o.Stamp = true, new(uint64(1)), 7 }), "accepted replayed")
	t.effects("R4", "a")
}

func versionOf(r *wire.Result) uint64 { return orZero(r.Version) }

func repeatedPrecondition(t *trial) {
	t.start()
	c := t.open()
	a := onResource(op("append", "a"), "list", new(uint64(0)))
	first := c.ask("R7", a, "accepted")
	// Its own success has made its precondition false.
	again := c.ask("R4", a, "accepted replayed")
	t.check("R4", versionOf(again) == versionOf(first), "the replayed version is not the first one")
}

func versions(t *trial) {
	t.start()
	c := t.open()
	write := func(id string, ifVersion *uint64, want string) uint64 {
		return versionOf(c.ask("R5 R7", onResource(op("append", id), "list", ifVersion), want))
	}
	t.check("R5", write("x", new(uint64(5)), "rejected precondition-failed") == 0, "a new resource has a version")
	v1 := write("a", new(uint64(0)), "accepted")
	v2 := write("b", nil, "accepted")
	c.ask("R8", onResource(op("reject", "y"), "list", nil), "rejected refused")
	c.ask("R7", onResource(op("append", "c"), "other", new(uint64(0))), "accepted")
	t.restart()
	c = t.open()
	t.check("R5", write("z", &v1, "rejected precondition-failed") == v2, "the refusal does not carry the current version, %d", v2)
	v3 := write("d", &v2, "accepted")
	t.check("R7", min(v1, v2, v3) > 0 && v1 != v2 && v2 != v3 && v1 != v3, "the versions %d, %d and %d are not all new", v1, v2, v3)
	t.effects("R5", "a", "b", "c", "d")
}

// precedence starts with an operation that has every fault, and mends one at a time.
func precedence(t *trial) {
	t.start()
	c := t.open()
	c.ask("R7", add("a", 100, 0), "accepted")
	o := &wire.Op{
		Stamp: 100, Cancel: true, Deadline: new(uint64(1)), Requires: []string{"stamp", "colour"},
		Kind: "no such kind", Resource: "list", IfVersion: new(uint64(9)),
	}
	for i, step := range []struct {
		code string
		mend func()
	}{
		{"stale", func() {}},
		{"cancelled", func() { o.Cancel = false }},
		{"deadline-passed", func() { o.Deadline = nil }},
		{"unsupported", func() { o.Requires = []string{"if_version", "cancel"} }},
		{"unknown-kind", func() { o.Kind = "append" }},
		{"bad-payload", func() { o.Payload = append(item(control.Payload{}), 0) }},
		{"bad-payload", func() { o.Payload = item("not a map") }},
		{"bad-payload", func() { o.Payload = item(control.Payload{Text: "b"}) }},
		{"precondition-failed", func() { o.IfVersion = nil }},
	} {
		o.ID = string(rune('p' + i))
		c.ask("R5", o, "rejected "+step.code)
		c.ask("R4", with(o, func(o *wire.Op) { o.Cancel, o.Deadline = false, nil }), "rejected "+step.code+" replayed")
		step.mend()
		o.After = o.Stamp
		o.Stamp++
	}
	o.ID = "b"
	c.ask("R13", o, "accepted")
	t.effects("R5", "a", "b")
}

func deadlines(t *trial) {
	t.start()
	c := t.open()
	soon := func(o *wire.Op) { o.Deadline = new(uint64(time.Now().Add(time.Hour).UnixMilli())) }
	a, b := with(op("append", "a"), soon), with(op("append", "b"), soon)
	c.ask("R5", a, "accepted")
	t.setClock(2 * time.Hour)
	c.ask("R4", a, "accepted replayed")
	c.ask("R5", b, "rejected deadline-passed")
	t.setClock(0)
	c.ask("R4", b, "rejected deadline-passed replayed")
	t.effects("R5", "a")
}

func orderByAfter(t *trial) {
	t.start()
	one, two := t.open(), t.open()
	a, b, c := add("a", 10, 0), stamped(op("reject", "b"), 20, 10), add("c", 30, 20)
	one.ask("R2", c, "blocked")
	one.ask("R2", cancelled(b), "blocked")
	t.openAs(boxB.hello(0)).ask("R7", add("x", 50, 0), "accepted")
	two.ask("R2", a, "accepted")
	one.ask("R2", c, "blocked")
	one.ask("R2", b, "rejected refused")
	two.ask("R13", c, "accepted")
	// Every kind of final answer lets the next operation through.
	one.ask("R4", stamped(op("retry", "a"), 40, 30), "mismatch")
	one.ask("R13", add("x", 50, 40), "accepted replayed")
	one.ask("R13", add("d", 60, 50), "accepted")
	one.ask("R2", add("d", 80, 70), "blocked")
	t.checkRow("R13", boxA.hello(0), 60, 0)
	t.effects("R2", "x", "a", "c", "d")
}

func lookups(t *trial) {
	t.start()
	c := t.open()
	c.look("R16", "a", "unknown")
	first := c.ask("R16", op("append", "a"), "accepted")
	t.check("R16", bytes.Equal(c.look("R16", "a", "accepted replayed").Body, first.Body), "lookup gives another body")
	c.ask("R8", op("reject", "b"), "rejected refused")
	c.look("R16", "b", "rejected refused replayed")
	other := plainHello()
	other.From = "suite.other"
	t.openAs(other).look("R16", "a", "unknown")
	t.effects("R16", "a")
}

func settleAboveLast(t *trial) {
	t.start()
	c := t.open()
	c.send(add("a", 5, 0), &wire.Settle{UpTo: 5}, &wire.Settle{UpTo: 2}, lookup("a"), &wire.Settle{UpTo: 6})
	c.answer("P2", "a", "accepted")
	c.answer("P2", "a", "accepted replayed")
	c.refused("P2", wire.BadSettle)
	t.checkRow("P2", boxA.hello(0), 5, 0)
}
