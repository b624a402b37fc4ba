package conformance

import (
	"time"

	"github.com/localhandoff/handoff/wire"
)

func receiverHandlerCases() []Case {
	return []Case{
		newCase("external/crash", "X1 X2 X3 X5", "external", externalCrash),
		newCase("external/failing", "X2 X4", "external", externalFailing),
		newCase("external/in-progress", "R1 R16", "external", externalInProgress),
		newCase("external/retry", "X2", "external", externalRetry),
		newCase("handler/fail", "R10", "", failingHandler),
		newCase("handler/neighbours", "R14", "", neighbours),
		newCase("handler/reject", "R8", "", rejectingHandler),
		newCase("handler/retry", "R9", "", retryingHandler),
	}
}

func rejectingHandler(t *trial) {
	t.start()
	c := t.open()
	c.ask("R8", op("reject", "a"), "rejected refused")
	t.effects("R8")
	c.ask("R8", op("reject", "a"), "rejected refused replayed")
	c.ask("R7", op("append", "b"), "accepted")
	t.effects("R8", "b")
}

func retryingHandler(t *trial) {
	const times = 4 // more than would count as failing for good
	t.start()
	c := t.open()
	a, b := stamped(opN("retry", "a", times), 1, 0), add("b", 2, 1)
	for range times {
		r := c.ask("R9", a, "retry")
		c.ask("R9", b, "blocked")
		t.sitOut(r)
	}
	c.look("R9", "a", "unknown")
	t.effects("R9")
	c.ask("R9", a, "accepted")
	c.ask("R9", b, "accepted")
	t.effects("R9", "a", "b")
}

func failingHandler(t *trial) {
	t.start()
	c := t.open()
	passing := opN("fail", "a", 1)
	t.sitOut(c.ask("R10", passing, "retry"))
	c.ask("R10", passing, "accepted")

	lasting := op("block", "b")
	c.finish("R10", lasting, "fail", "retry")
	t.restart()
	c = t.open()
	c.send(lasting, lasting)
	t.held("R10", "b")
	failed := time.Now()
	t.release("fail")
	r := c.answer("R10", "b", "retry")
	t.check("R10", r.Wait > 100 || time.Since(failed) > time.Second/2, "the wait after the second failure is %d ms", r.Wait)
	c.answer("R10", "b", "retry")
	t.sitOut(r)
	c.finish("R10", lasting, "fail", "rejected failed")
	c.ask("R10", lasting, "rejected failed replayed")
	t.effects("R10", "a")
}

// neighbours sends its operations in one write, so that they can share a transaction.
func neighbours(t *trial) {
	t.start()
	c := t.open()
	c.send(op("block", "a"), op("reject", "x"), op("append", "b"), opN("fail", "y", 1), opN("retry", "z", 1), op("append", "c"))
	t.held("R14", "a")
	t.release("accept")
	c.answer("R14", "a", "accepted")
	c.answer("R14", "x", "rejected refused")
	c.answer("R14", "b", "accepted")
	c.answer("R14", "y", "retry")
	c.answer("R14", "z", "retry")
	c.answer("R14", "c", "accepted")
	t.effects("R14", "a", "b", "c")
}

func externalInProgress(t *trial) {
	t.start()
	one, two := t.open(), t.open()
	a := stamped(op("external", "a"), 1, 0)
	one.call("R6", a)
	two.ask("R1", a, "in-progress")
	two.ask("R1", add("a", 9, 8), "in-progress")
	two.look("R16", "a", "in-progress")
	two.ask("R2", add("b", 2, 1), "blocked")
	t.release("accept")
	one.answer("R7", "a", "accepted")
	two.ask("R4", a, "accepted replayed")
}

func externalCrash(t *trial) {
	t.start()
	a := stamped(op("external", "a"), 1, 0)
	key := t.open().call("R6", a)
	t.restart()
	c := t.open()
	c.ask("X1 X2 X3", op("append", "a"), "mismatch")
	c.ask("R7", add("b", 2, 0), "accepted")
	// Without the start, this would be stale, cancelled and too late.
	late := with(a, func(o *wire.Op) { o.Cancel, o.Deadline = true, new(uint64(1)) })
	t.check("X5", c.finish("X3", late, "retry", "retry") == key, "the key changed after a crash")
	other := t.openAs(boxB.hello(0))
	t.check("X5", other.finish("X2", stamped(late, 7, 0), "accept", "accepted") == key, "the key changed with the outbox")
	c.ask("R4", a, "accepted replayed")
	t.check("X5", c.finish("R8", op("external", "c"), "reject", "rejected refused") != key, "two operations have one key")
}

func externalRetry(t *trial) {
	t.start()
	c := t.open()
	a := op("external", "a")
	c.finish("X2", a, "retry", "retry")
	c.ask("X2", cancelled(a), "rejected cancelled")
}

func externalFailing(t *trial) {
	t.start()
	c := t.open()
	a := op("external", "a")
	c.finish("R10", a, "fail", "retry")
	c.finish("X2", cancelled(a), "fail", "retry")
	c.finish("X4", a, "fail", "forgotten")
	r := c.ask("X4", a, "forgotten")
	t.check("X4", r.Code == "failed", "the code is %q, not failed", r.Code)
}
