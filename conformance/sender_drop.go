package conformance

import (
	"fmt"
	"os"
	"slices"

	"github.com/localhandoff/handoff/conformance/internal/control"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

func senderDropCases() []Case {
	return []Case{
		newCase("cancel/dropped", "D5", "cancel", cancelDropped),
		newCase("drop/bad", "D3", "outbox", droppedAgain),
		newCase("drop/clean-up", "D4", "outbox", dropsDeleted),
		newCase("drop/on-close", "D1 D2", "outbox", dropOnClose),
		newCase("drop/only-new", "D3", "outbox", dropOnlyNew),
		newCase("drop/rest", "D1 D4", "outbox", restDroppedAgain),
		newCase("drop/unreachable", "D1 D2 E5 F2 S8", "outbox", dropWhenUnreachable),
		newCase("limits/drop-file", "D2", "outbox", largeDrops),
	}
}

// dropped checks the .ops files, and returns their operations in order.
func (t *trial) dropped() (ops []*wire.Op) {
	for _, name := range t.dropNames(".ops") {
		content, err := os.ReadFile(t.dropPath(name))
		if err != nil {
			t.log("%v", err) // the sender may be replacing it
			continue
		}
		t.log("read drop/%s", name)
		t.check("D2", len(content) <= endpoint.MaxDropSize, "the file is %d bytes long", len(content))
		all := split(content)
		t.check("D2", len(all) >= 2 && len(all[len(all)-1]) > 4, "the file does not hold a hello and whole operations")
		hello, ok := t.decode("file<", all[0]).(*wire.Hello)
		t.check("D2", ok && len(all[0]) <= 4+wire.MaxHello, "the file does not start with a hello")
		t.inspectHello(hello)
		for i, frame := range all[1:] {
			o, ok := t.decode("file<", frame).(*wire.Op)
			t.check("D2", ok, "the file holds something other than operations")
			t.inspectOp(o)
			ops = append(ops, o)
			if i == 0 {
				want := dropName(hello.Outbox, o.Stamp, content)
				t.check("D2", name == want, "the file's name should be %s", want)
			}
		}
	}
	return ops
}

func idsOf(ops []*wire.Op) (ids []string) {
	for _, o := range ops {
		ids = append(ids, o.ID)
	}
	return ids
}

// checkDropped expects drop/ to hold exactly the jobs, once each.
func (t *trial) checkDropped(rules string, jobs ...*job) []*wire.Op {
	ops := t.dropped()
	ids := slices.Sorted(slices.Values(idsOf(ops)))
	t.check("D3", len(slices.Compact(ids)) == len(ops), "an operation is in two files")
	same := slices.EqualFunc(ops, jobs, func(o *wire.Op, j *job) bool { return o.ID == j.ID })
	t.check(rules, same, "drop/ holds %q, where %d operations were due", idsOf(ops), len(jobs))
	return ops
}

func (t *trial) awaitDrop(rules string, j *job) {
	var seen []string
	t.until(rules, "a drop file with "+describeValue(j.ID), func() bool {
		names := t.dropNames(".ops")
		if slices.Equal(names, seen) {
			return false
		}
		seen = names
		return slices.Contains(idsOf(t.dropped()), j.ID)
	})
}

func dropWhenUnreachable(t *trial) {
	t.start()
	a, b := t.enqueue("a"), t.enqueue("b")
	t.awaitDrop("D1", b)
	c := t.enqueue("c")
	t.awaitDrop("D1", c)
	t.checkDropped("D1", a, b, c)
	t.checkModes()
	content, err := os.ReadFile(t.dropPath(t.dropNames(".ops")[0]))
	t.ok(err)
	for _, frame := range split(content) {
		t.check("F2", isDeterministic(frame), "a frame is not in deterministic encoding: %x", frame)
	}
	t.serve("S4", a, b, c)
}

func dropOnClose(t *trial) {
	t.launch()
	a := t.enqueue("a")
	t.serve("S4", a)
	b, c := t.enqueue("b"), t.enqueue("c")
	t.next("S8", b)
	t.quit()
	ops := t.checkDropped("D1", b, c)
	t.check("S8", ops[0].After == 0, "the head has after")
}

func dropOnlyNew(t *trial) {
	t.start()
	a := t.enqueue("a")
	t.quit()
	t.checkDropped("D1", a)
	t.start()
	b := t.enqueue("b")
	t.quit()
	ops := t.checkDropped("D3", a, b)
	// A receiver that has finished the files leaves a receipt, and deletes them.
	f, _ := endpoint.ParseDropName(t.dropNames(".ops")[0])
	t.ok(t.endpoint.PublishReceipt(f.Outbox, ops[1].Stamp))
	for _, name := range t.dropNames(".ops") {
		t.ok(os.Remove(t.dropPath(name)))
	}
	t.start()
	c := t.enqueue("c")
	t.quit()
	t.checkDropped("D3", c)
	t.launch()
	t.serve("S4", a, b, c)
}

func droppedAgain(t *trial) {
	t.start()
	a, b := t.enqueue("a"), t.enqueue("b")
	t.quit()
	t.checkDropped("D1", a, b)
	name := t.dropNames(".ops")[0]
	t.ok(os.Rename(t.dropPath(name), t.dropPath(badName(name))))
	foreign := t.place(badName(dropName(boxA[:], 1, nil)), nil)
	t.start()
	t.awaitDrop("D3", a)
	t.quit()
	t.check("D3", !t.hasDrop(badName(name)), "its .bad file is still there")
	t.check("D4", t.hasDrop(foreign), "it removed the .bad file of another outbox")
	t.check("D3", slices.Contains(idsOf(t.dropped()), b.ID), "%q is in no file", b.ID)
}

func dropsDeleted(t *trial) {
	t.start()
	a, b := t.enqueue("a"), t.enqueue("b")
	t.quit()
	t.checkDropped("D1", a, b)
	own, foreign := t.dropNames(".ops"), t.drop(boxA, add("x", 1, 0))
	t.launch()
	o := t.next("S8", a)
	t.respond(o, accepted(o))
	t.toldAccepted("S4", a)
	// After this hello the answer has to be stored.
	t.hangUp()
	t.next("S10", b)
	for _, name := range own {
		// A sender that was cut off may have dropped b again, under the same name.
		f, _ := endpoint.ParseDropName(name)
		t.check("D4", f.Stamp > o.Stamp || !t.hasDrop(name), "an answer is stored, and %s is still there", name)
	}
	t.check("D4", t.hasDrop(foreign), "it deleted the file of another outbox")
}

// restDroppedAgain has the answer to a delete a file that also holds b.
func restDroppedAgain(t *trial) {
	t.launch()
	a, b := t.enqueue("a"), t.enqueue("b")
	t.next("S8", a)
	t.quit()
	t.checkDropped("D1", a, b)
	t.launch()
	o := t.next("S8", a)
	t.respond(o, accepted(o))
	t.toldAccepted("S4", a)
	t.quit()
	t.checkDropped("D1 D4", b)
}

func cancelDropped(t *trial) {
	t.start()
	a, b, c := t.enqueue("a"), t.enqueue("b"), t.enqueue("c")
	t.quit()
	t.start()
	t.cancel(b)
	t.kill()
	for _, o := range t.checkDropped("D5", a, b, c) {
		t.check("D5", o.Cancel == (o.ID == b.ID), "%q has cancel: %t", o.ID, o.Cancel)
	}
}

// largeDrops enqueues while connected, so that all of the work is dropped at once.
func largeDrops(t *trial) {
	t.launch()
	jobs := []*job{t.enqueue("a")}
	t.next("S8", jobs[0])
	for i := range 2 {
		jobs = append(jobs, t.enqueueWith(control.Request{Text: fmt.Sprint(i), Pad: len(longText(wire.MaxPayload)) - 1}))
	}
	t.unlisten()
	t.quit()
	t.checkDropped("D2", jobs...)
}
