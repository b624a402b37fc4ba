package conformance

import (
	"bytes"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
	"github.com/localhandoff/handoff/wire"
)

func senderOutboxCases() []Case {
	cases := []Case{
		newCase("cancel/pending", "S13", "cancel", cancelPending),
		newCase("clock/jumps", "S7", "outbox", stampsAndClock),
		newCase("crash/after-enqueue", "S1 S5 S6", "outbox", crashAfterEnqueue),
		newCase("crash/after-settle", "S10 S11", "outbox", crashAfterSettle),
		newCase("order/after", "S8", "outbox", senderOrder),
		newCase("order/head-first", "S9", "outbox", headFirst),
		newCase("outbox/identity", "S5", "outbox", outboxIdentity),
		newCase("outbox/second-process", "S14", "outbox", secondProcess),
		newCase("restore/receiver", "S12", "outbox", lostWork),
		newCase("restore/sender", "S1 S4 S7", "outbox", restoredOutbox),
		newCase("settle/in-hello", "S10 S11", "outbox", settledInHello),
	}
	for i := range 3 {
		cases = append(cases, newCase(fmt.Sprint("random/", i+1), "S1 S4 S6 S7 S8 S11", "outbox", randomSender))
	}
	return cases
}

func crashAfterEnqueue(t *trial) {
	t.launch()
	a := t.enqueue("a")
	t.next("S1", a)
	b := t.enqueue("b")
	t.relaunch()
	t.stillPending("S6", b)
	c := t.enqueue("c")
	t.relaunch()
	t.serve("S6", a, b, c)
}

func crashAfterSettle(t *trial) {
	t.launch()
	for i := range 3 {
		j := t.enqueue(fmt.Sprint("a", i))
		o := t.next("S10", j)
		t.respond(o, accepted(o))
		// No polling here: the kill must follow the settle at once.
		for t.stage.settled < o.Stamp && t.ctx.Err() == nil {
			if _, happened := t.step(time.Second); !happened {
				// It need not send settle, but its next hello has to.
				t.hangUp()
				t.serve("S11", t.enqueue(fmt.Sprint("b", i)))
				t.check("S11", t.stage.settled >= o.Stamp, "the stamp %d is never settled", o.Stamp)
			}
		}
		t.relaunch()
		got := t.outcome(j).Status
		t.check("S10 S11", got == "accepted", "it settled %q, which after a crash is %s", j.ID, got)
		t.serve("S10", t.stage.jobs...)
	}
}

func settledInHello(t *trial) {
	t.launch()
	a, b := t.enqueue("a"), t.enqueue("b")
	first := t.next("S8", a)
	t.respond(first, accepted(first))
	t.next("S8", b)
	t.toldAccepted("S4", a)
	for _, interrupt := range []func(){t.hangUp, t.relaunch} {
		interrupt()
		t.next("S10", b)
		t.check("S11", t.stage.hello.Settled == first.Stamp, "hello.settled is %d, not %d", t.stage.hello.Settled, first.Stamp)
	}
}

func senderOrder(t *trial) {
	t.start()
	jobs := []*job{t.enqueue("a"), t.enqueue("b"), t.enqueue("c")}
	t.listen()
	t.next("S8", jobs[0])
	for t.watch(lull) != nil {
		t.log("that is in flight too")
	}
	t.hangUp()
	o := t.next("S8", jobs[0])
	t.respond(o, accepted(o))
	t.toldAccepted("S4", jobs[0])
	// A receiver that has lost its store would block b for ever if it still named a.
	t.hangUp()
	o = t.next("S8", jobs[1])
	t.check("S8", o.After == 0, "the head has after")
	t.respond(o, accepted(o))
	t.serve("S8", jobs...)
}

func headFirst(t *trial) {
	t.start()
	a, b, c := t.enqueue("a"), t.enqueue("b"), t.enqueue("c")
	t.listen()
	t.respond(t.next("S8", a), &wire.Result{ID: a.ID, Status: wire.Retry, Wait: 100})
	o := t.anyOp("S9")
	for seen := 0; o.ID != a.ID; o = t.anyOp("S9") {
		seen++
		t.check("S9", seen <= 2, "it sends others while the head waits")
		t.stage.link.send(&wire.Result{ID: o.ID, Status: wire.Mismatch})
	}
	t.check("S9", t.watch(lull) == nil, "the head was not sent again alone")
	t.stillPending("S9", b)
	if t.stage.link != nil {
		t.respond(o, accepted(o))
	}
	t.serve("S9", a, b, c)
}

func stampsAndClock(t *trial) {
	t.launch()
	stamp := func(text string) uint64 {
		j := t.enqueue(text)
		t.serve("S7", j)
		return j.first.Stamp
	}
	fromClock := func(text string) uint64 {
		earliest := time.Now().Add(t.offset - time.Second).UnixMicro()
		got := stamp(text)
		latest := time.Now().Add(t.offset + time.Second).UnixMicro()
		t.check("S7", earliest <= int64(got) && int64(got) <= latest, "the stamp %d is not the time in microseconds", got)
		return got
	}
	fromClock("a")
	t.setClock(10 * year)
	previous := fromClock("b")
	for i, offset := range []time.Duration{-year, 200 * year, 0} {
		t.setClock(offset)
		if i == 2 {
			t.relaunch()
		}
		previous++
		got := stamp(fmt.Sprint("c", i))
		t.check("S7", got == previous, "the stamp is %d, not %d", got, previous)
	}
}

func outboxIdentity(t *trial) {
	wipe := t.backUp()
	t.launch()
	t.serve("S5", t.enqueue("a"))
	t.relaunch()
	t.serve("S5", t.enqueue("b"))
	t.kill()
	wipe()
	first := t.stage.outbox
	t.stage = stage{}
	t.launch()
	t.serve("S5", t.enqueue("c"))
	t.check("S5", !bytes.Equal(first, t.stage.outbox), "a new outbox has the identity of the old one")
}

// secondProcess lets the rival fail or wait, but not open.
func secondProcess(t *trial) {
	began := time.Now()
	t.start()
	startUp := time.Since(began)
	j := t.enqueue("a")
	rival := t.spawn(t.data)
	t.sleep(time.Second + 2*startUp)
	t.check("S14", len(rival.replies) == 0 || t.reply(rival).Error != "", "a second process opened the outbox")
	rival.kill()
	t.serve("S14", j)
}

func lostWork(t *trial) {
	losses := func() int { return t.do("", control.Request{Do: "lost"}).Count }
	t.launch()
	for want := 1; want <= 2; want++ {
		t.serve("S4", t.enqueue(fmt.Sprint("a", want)))
		t.check("S12", losses() == want-1, "the app was told of a loss that is not new")
		t.stage.lost = t.stage.last
		t.hangUp()
		t.serve("S12", t.enqueue(fmt.Sprint("b", want)))
		t.hangUp()
		t.serve("S12", t.enqueue(fmt.Sprint("c", want)))
		t.relaunch()
		// The news may have been stored and not yet told. That needs no receiver, and so little time.
		for began := time.Now(); losses() < want && time.Since(began) < 3*time.Second; {
			t.sleep(tick)
		}
		t.check("S12", losses() == want, "after a crash the app has been told %d times, not %d", losses(), want)
	}
}

func restoredOutbox(t *trial) {
	t.start()
	a, b := t.enqueue("a"), t.enqueue("b")
	t.kill()
	restore := t.backUp()
	t.launch()
	t.serve("S4", a, b)
	t.kill()
	restore()
	// The outbox that went on living got far ahead, with a clock that was wrong.
	t.stage.last += uint64(year.Microseconds())
	last := t.stage.last
	t.launch()
	t.respond(t.next("S1", a), &wire.Result{ID: a.ID, Status: wire.Forgotten})
	t.respond(t.next("S1", b), &wire.Result{ID: b.ID, Status: wire.Rejected, Code: "stale"})
	t.told("S4", a, control.Reply{Status: "forgotten"})
	t.told("S4", b, control.Reply{Status: "rejected", Code: "stale"})
	o := t.next("S4", t.enqueue("c"))
	t.check("S7", o.Stamp == last+1, "the stamp is %d, where welcome.last was %d", o.Stamp, last)
}

func (t *trial) cancel(j *job) { t.do("S13", control.Request{Do: "cancel", ID: j.ID}) }

func cancelPending(t *trial) {
	t.launch()
	a := t.enqueue("a")
	o := t.next("S1", a)
	t.cancel(a)
	t.stillPending("S13", a)
	t.respond(o, &wire.Result{ID: a.ID, Status: wire.Retry, Wait: 50})
	t.check("S13", t.next("S13", a).Cancel, "it is sent again without cancel")
	t.relaunch()
	o = t.next("S13", a)
	t.check("S13", o.Cancel, "the request to cancel did not survive a crash")
	t.respond(o, accepted(o))
	t.toldAccepted("S13", a) // the request came too late
}

// randomSender decides as a receiver would. The checks on each frame do the rest.
func randomSender(t *trial) {
	s := &t.stage
	decide := func(o *wire.Op) *wire.Result {
		if o.After > s.last {
			return &wire.Result{ID: o.ID, Status: wire.Blocked}
		}
		t.decided(o)
		return accepted(o)
	}
	// busy adds work, so that an operation is sure to come, and gives it to then.
	busy := func(then func(*wire.Op)) func() {
		return func() {
			for range 1 + t.random.IntN(3) {
				t.enqueue(fmt.Sprint("a", len(s.jobs)))
			}
			t.listen()
			for range t.random.IntN(3) {
				t.enqueue(fmt.Sprint("a", len(s.jobs)))
				o := t.anyOp("S2")
				s.link.send(decide(o))
			}
			then(t.anyOp("S2"))
		}
	}
	t.launch()
	for _, move := range t.shuffled(2,
		busy(func(o *wire.Op) { s.link.send(&wire.Result{ID: o.ID, Status: wire.Retry, Wait: 10}) }),
		busy(func(o *wire.Op) { decide(o); t.hangUp() }),
		busy(func(*wire.Op) { t.unlisten() }),
		busy(func(*wire.Op) { t.relaunch() }),
		busy(func(o *wire.Op) {
			s.link.send(decide(o))
			t.sleep(time.Duration(t.random.IntN(3000)) * time.Microsecond)
			t.relaunch()
		}),
		// Never forward of the start, where a sender could rightly let go of old results.
		func() { t.setClock(-time.Duration(t.random.Int64N(int64(10 * year)))) },
	) {
		move()
	}
	t.listen()
	t.until("S4", "the queue to drain", func() bool {
		for o := t.watch(tick); o != nil; o = t.watch(tick) {
			s.link.send(decide(o))
		}
		return t.outcome(s.jobs[len(s.jobs)-1]).Status != "pending"
	})
	for _, j := range s.jobs {
		t.check("S4", j.answered, "%q was never run", j.ID)
		t.toldAccepted("S4", j)
	}
}
