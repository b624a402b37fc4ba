package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

// senderWireCases are those that every sender must pass.
func senderWireCases() []Case {
	cases := []Case{
		newCase("answers/final", "S4", "", finalAnswers),
		newCase("answers/non-final", "S1 S3", "", nonFinal(wire.Retry, wire.InProgress, wire.Blocked)),
		newCase("answers/unknown-status", "V2", "", nonFinal("queued", wire.Unknown)),
		newCase("endpoint/moved", "E1 E4", "", movedEndpoint),
		newCase("frames/backpressure", "M6", "", backpressure),
		newCase("frames/deterministic", "F2 F11 M1 S1", "", senderEncoding),
		newCase("frames/split", "F1", "", splitResults),
		newCase("limits/enqueue", "F11", "", enqueueLimits),
		newCase("limits/result", "F7", "", resultLimits),
		newCase("repeat/lost-reply", "S1 S2", "", unansweredOperation),
		newCase("refuse/unasked-result", "M7", "", unaskedResult),
		newCase("refuse/welcome-missing", "M7", "", badWelcome(func(*wire.Welcome) wire.Message { return accepted(op("", "a1")) })),
		newCase("refuse/welcome-name", "M7", "", badWelcome(func(w *wire.Welcome) wire.Message { w.Name = "suite.other"; return w })),
		newCase("refuse/welcome-version", "M7", "", badWelcome(func(w *wire.Welcome) wire.Message { w.Version = 900; return w })),
	}
	// Each refusal costs a reconnection, so these run side by side.
	bad := func(name, rule string, frame func() []byte) {
		cases = append(cases, newCase("refuse/"+name, rule+" F9", "", func(t *trial) { refusedAnswer(t, rule, frame()) }))
	}
	invalid := vectors("invalid")
	for name, title := range map[string]string{
		"duplicate-key": "result: id twice", "empty-frame": "frame: empty", "fraction": "result: version with a fraction",
		"long-code": "result: code of 256 bytes", "long-frame": "frame: one byte over the limit",
		"text-body": "result: body as text", "unknown-type": "frame: an unknown type",
	} {
		v := invalid[slices.IndexFunc(invalid, func(v vector) bool { return v.Name == title })]
		bad(name, v.Rule, func() []byte { return v.Frame })
	}
	bad("long-body", "F7", func() []byte {
		return altered(accepted(op("", "a1")), fields{"body": item(longText(wire.MaxBody + 1))})
	})
	bad("wrong-id", "M7", func() []byte { return frames(accepted(op("", "another"))) })
	return append(cases, lenientCases()...)
}

// longText returns the text whose encoding is size bytes long.
func longText(size int) string { return strings.Repeat("x", size-5) }

func senderEncoding(t *trial) {
	t.launch()
	j := t.enqueueWith(control.Request{
		ID: "é\U0001F95B", Kind: "stock.take", Text: "milk", Resource: "list", IfVersion: new(uint64(0)), Deadline: wire.MaxInt,
	})
	t.stage.greeting = func(c *link) {
		c.checkDeterministic()
		c.send(t.welcome())
	}
	o := t.next("S1", j)
	t.stage.link.checkDeterministic()
	t.respond(o, accepted(o))
	t.serve("S4", j)
}

func finalAnswers(t *trial) {
	t.launch()
	for i, want := range []control.Reply{
		{Status: "accepted", Text: "7 litres", Version: wire.MaxInt},
		{Status: "rejected", Code: "out-of-stock"},
		{Status: "rejected", Code: "precondition-failed", Version: 12},
		{Status: "rejected", Code: "stale"},
		{Status: "mismatch"},
		{Status: "forgotten"},
	} {
		j := t.enqueue(fmt.Sprint("a", i))
		o := t.next("S4", j)
		r := &wire.Result{ID: o.ID, Status: wire.Status(want.Status), Code: want.Code, Replayed: i%2 == 0}
		if want.Text != "" {
			r.Body = item(want.Text)
		}
		if want.Version != 0 {
			r.Version = &want.Version
		}
		t.respond(o, r)
		t.told("S4", j, want)
	}
	t.check("S4", t.watch(lull) == nil, "an operation came after all had a final answer")
}

func nonFinal(statuses ...wire.Status) func(*trial) {
	return func(t *trial) {
		rule := "S3"
		if statuses[0] != wire.Retry {
			rule = "V2"
		}
		t.launch()
		j := t.enqueue("a")
		o := t.next("S1", j)
		for _, status := range statuses {
			t.respond(o, &wire.Result{ID: o.ID, Status: status, Wait: 50})
			t.sleep(lull / 10)
			t.stillPending(rule, j)
			o = t.next(rule, j)
		}
		t.respond(o, accepted(o))
		t.toldAccepted(rule, j)
	}
}

func unansweredOperation(t *trial) {
	t.launch()
	j := t.enqueue("a")
	t.next("S1", j)
	t.hangUp()
	o := t.next("S2", j)
	answer := frames(accepted(o))
	t.stage.link.write(answer[:len(answer)-1])
	t.hangUp()
	t.next("S2", j)
	t.stage.link.send(wire.Errorf(wire.Unavailable, "the store has failed"))
	t.hangUp()
	t.stillPending("S2", j)
	t.serve("S2", j)
}

func movedEndpoint(t *trial) {
	t.launch()
	j := t.enqueue("a")
	t.next("E1", j)
	t.unlisten()
	elsewhere := must(endpoint.New(t.folder("moved"), receiverName))
	t.listenAt(elsewhere)
	t.ok(os.Rename(filepath.Join(elsewhere.Dir(), "address"), filepath.Join(t.endpoint.Dir(), "address")))
	t.serve("E4", j)
}

func splitResults(t *trial) {
	t.launch()
	t.stage.greeting = func(c *link) { c.dribble(t.welcome()) }
	j := t.enqueue("a")
	o := t.next("F1", j)
	t.decided(o)
	t.stage.link.dribble(accepted(o))
	t.toldAccepted("F1", j)

	// The answers to whatever is in flight go in one write.
	jobs := []*job{t.enqueue("b"), t.enqueue("c"), t.enqueue("d")}
	var joined []wire.Message
	for o = t.anyOp("F1"); o != nil; o = t.watch(lull) {
		t.decided(o)
		joined = append(joined, accepted(o))
	}
	t.check("F1", t.stage.link != nil, "it hung up while it waited for answers")
	t.stage.link.send(joined...)
	t.serve("F1", jobs...)
}

// lenientCases gives each result a case, and so an outbox, of its own, since all name one ID.
func lenientCases() (cases []Case) {
	loose := func(about string) []vector {
		return slices.DeleteFunc(vectors("valid"), func(v vector) bool { return v.Canonical || v.about() != about })
	}
	welcomes := loose("welcome")
	for i, v := range loose("result") {
		cases = append(cases, newCase(fmt.Sprint("frames/lenient-", i+1), v.Rule, "", func(t *trial) {
			lenientAnswer(t, welcomes[i%len(welcomes)], v)
		}))
	}
	return cases
}

func lenientAnswer(t *trial, welcome, result vector) {
	t.log("vectors %q and %q", welcome.Name, result.Name)
	t.stage.greeting = func(c *link) { c.write(welcome.Frame) }
	t.launch()
	j := t.enqueueWith(control.Request{ID: "a1", Text: "a"})
	t.until("M1", "hello", func() bool { t.step(tick); return t.stage.hello != nil })
	c := t.stage.link
	o := t.next(welcome.Rule, j)
	t.check(welcome.Rule, t.stage.link == c, "it hung up after %q", welcome.Name)
	t.decided(o)
	c.write(result.Frame)
	want := control.Reply{Status: "accepted"}
	if result.Message["body"] != nil {
		want.Text = "done"
	}
	t.told(result.Rule, j, want)
}

// refusedAnswer follows the bad frame with a good answer, which must not count either.
func refusedAnswer(t *trial, rule string, frame []byte) {
	t.launch()
	j := t.enqueueWith(control.Request{ID: "a1", Text: "a"})
	o := t.next("S1", j)
	t.stage.link.write(slices.Concat(frame, frames(&wire.Result{ID: o.ID, Status: wire.Mismatch})))
	t.sleep(lull / 10)
	t.stillPending(rule, j)
	t.hungUp(rule)
	t.serve("F9", j)
}

func badWelcome(spoil func(*wire.Welcome) wire.Message) func(*trial) {
	return func(t *trial) {
		t.launch()
		j := t.enqueueWith(control.Request{ID: "a1", Text: "a"})
		t.stage.greeting = func(c *link) { c.send(spoil(t.welcome())) }
		t.until("M1", "hello", func() bool { t.step(tick); return t.stage.hello != nil })
		for c := t.stage.link; t.stage.link == c && t.ctx.Err() == nil; t.stillPending("M7", j) {
			// An operation may have been sent early, without waiting for welcome.
			if o, _ := t.step(tick); o != nil {
				c.send(&wire.Result{ID: o.ID, Status: wire.Mismatch})
			}
		}
		t.serve("M7", j)
	}
}

func unaskedResult(t *trial) {
	t.launch()
	j := t.enqueue("a")
	o := t.next("S1", j)
	t.decided(o)
	t.stage.link.send(accepted(o), &wire.Result{ID: o.ID, Status: wire.Mismatch})
	t.hungUp("M7")
	t.serve("M7", j)
}

func enqueueLimits(t *trial) {
	t.launch()
	most, over := strings.Repeat("é", wire.MaxText/2)+"x", strings.Repeat("é", wire.MaxText/2+1)
	for _, r := range []control.Request{
		{ID: over, Kind: "k"}, {Kind: over}, {Kind: "k", Resource: over}, {Kind: "k", Pad: len(longText(wire.MaxPayload + 1))},
	} {
		r.Do = "enqueue"
		t.check("F11", t.attempt(r).Error != "", "it enqueued what it cannot send")
	}
	t.serve("F11", t.enqueueWith(control.Request{ID: most, Kind: most, Resource: most, Pad: len(longText(wire.MaxPayload))}))
}

func resultLimits(t *trial) {
	t.launch()
	j := t.enqueue("a")
	o := t.next("S1", j)
	t.decided(o)
	text := longText(wire.MaxBody)
	t.stage.link.write(stretched(&wire.Result{ID: o.ID, Status: wire.Accepted, Body: item(text)}, wire.MaxFrame))
	t.told("F7", j, control.Reply{Status: "accepted", Text: text})
}

// backpressure reads no more until each answer is written, and both the
// operations and the answers are more than the system will buffer.
func backpressure(t *trial) {
	const size = 3 << 20
	t.start()
	var jobs []*job
	for i := range 4 {
		jobs = append(jobs, t.enqueueWith(control.Request{Text: fmt.Sprint("a", i), Pad: size}))
	}
	t.listen()
	for _, j := range jobs {
		o := t.next("M6", j)
		t.decided(o)
		c, began := t.stage.link, time.Now()
		c.write(stretched(accepted(o), size))
		t.check("M6", time.Since(began) < wire.FrameTimeout*9/10 && t.ctx.Err() == nil, "it does not read while it writes")
	}
	t.serve("M6", jobs...)
}
