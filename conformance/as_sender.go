package conformance

import (
	"slices"
	"strings"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
	"github.com/localhandoff/handoff/wire"
)

// This file is the suite in the part of a sender, to test a receiver.

// An outbox is the identity of one that the suite pretends to have.
type outbox [16]byte

var boxA, boxB = outbox{0xaa, 15: 1}, outbox{0xbb, 15: 2}

func plainHello() *wire.Hello {
	return &wire.Hello{Versions: []uint64{wire.Version}, From: senderName, To: receiverName}
}

func (box outbox) hello(settled uint64) *wire.Hello {
	hello := plainHello()
	hello.Outbox, hello.Settled = box[:], settled
	return hello
}

// op returns an operation whose text is its ID.
func op(kind, id string) *wire.Op { return opN(kind, id, 0) }

func opN(kind, id string, n int) *wire.Op {
	return &wire.Op{ID: id, Kind: kind, Payload: item(control.Payload{Text: id, N: n})}
}

// with returns a changed copy of o.
func with(o *wire.Op, change func(*wire.Op)) *wire.Op {
	changed := *o
	change(&changed)
	return &changed
}

func stamped(o *wire.Op, stamp, after uint64) *wire.Op {
	return with(o, func(o *wire.Op) { o.Stamp, o.After = stamp, after })
}

// add returns a stamped "append".
func add(id string, stamp, after uint64) *wire.Op { return stamped(op("append", id), stamp, after) }

func cancelled(o *wire.Op) *wire.Op { return with(o, func(o *wire.Op) { o.Cancel = true }) }

func lookup(id string) *wire.Lookup { return &wire.Lookup{ID: id} }

func (t *trial) dial() *link {
	conn, err := t.endpoint.Dial(t.ctx)
	t.check("E1 E3", err == nil, "could not connect: %v", err)
	t.log("connect")
	return t.newLink(conn.Conn)
}

func (t *trial) greet(hello *wire.Hello) (*link, *wire.Welcome) {
	c := t.dial()
	c.send(hello)
	return c, expect[*wire.Welcome](c, "M2")
}

// open connects as the outbox boxA, with nothing settled.
func (t *trial) open() *link { return t.openAs(boxA.hello(0)) }

func (t *trial) openAs(hello *wire.Hello) *link {
	c, _ := t.greet(hello)
	return c
}

// checkRow checks what a welcome says of an outbox.
func (t *trial) checkRow(rules string, hello *wire.Hello, last, lost uint64) *link {
	c, w := t.greet(hello)
	t.check(rules, w.Last == last && w.Lost == lost, "welcome has last %d and lost %d, not %d and %d", w.Last, w.Lost, last, lost)
	return c
}

func (c *link) result(rules, id string) *wire.Result {
	r := expect[*wire.Result](c, rules)
	c.t.check("M5", r.ID == id, "the result for %q came where that for %q was due", r.ID, id)
	return r
}

// summary words a result as the cases do: "accepted", "rejected stale replayed".
func summary(r *wire.Result) string {
	text := string(r.Status)
	if r.Status == wire.Rejected {
		text += " " + r.Code
	}
	if r.Replayed && (r.Status == wire.Accepted || r.Status == wire.Rejected) {
		text += " replayed"
	}
	return text
}

// answer reads a result. Its summary must be want, in which " or " separates choices.
func (c *link) answer(rules, id, want string) *wire.Result {
	r := c.result(rules, id)
	c.t.check(rules, slices.Contains(strings.Split(want, " or "), summary(r)), "%.40q got %s, not %s", id, summary(r), want)
	return r
}

func (c *link) ask(rules string, o *wire.Op, want string) *wire.Result {
	c.send(o)
	return c.answer(rules, o.ID, want)
}

func (c *link) look(rules, id, want string) *wire.Result {
	c.send(lookup(id))
	return c.answer(rules, id, want)
}

func (c *link) status(id string) wire.Status {
	c.send(lookup(id))
	return c.result("R16", id).Status
}

// refused expects an error and the end of the connection. An empty code takes any.
func (c *link) refused(rules, code string) {
	e := expect[*wire.Error](c, rules)
	c.t.check(rules, code == "" || e.Code == code, "the error's code is %q, not %q", e.Code, code)
	c.t.check("F9", c.read("F9", "the end of the connection") == nil, "a frame came after error")
	c.conn.Close()
}

// list asks for the receiver's list of texts.
func (t *trial) list() (texts []string) {
	hello := plainHello()
	hello.From = "suite.reader"
	c := t.openAs(hello)
	defer c.conn.Close()
	r := c.ask("R7", op("read", time.Since(t.began).String()+describeValue(t.random.Uint64())), "accepted")
	err := wire.Unmarshal(r.Body, &texts)
	t.check("", err == nil, `the body of "read" is not a list of texts: %v`, err)
	return texts
}

func (t *trial) effects(rules string, want ...string) {
	got := t.list()
	t.check(rules, slices.Equal(got, want), "the effects are %q, not %q", got, want)
}

// held waits until a "block" or "external" handler is called, and returns its key.
func (t *trial) held(rules, text string) (key string) {
	t.until(rules, "the handler to be called for "+describeValue(text), func() bool { return len(t.adapter.events) > 0 })
	call := <-t.adapter.events
	t.log("the handler is called for %q", call.Text)
	t.check(rules, call.Text == text, "the handler was called for %q, not %q", call.Text, text)
	return call.Key
}

// call sends o, which must reach its handler, and leaves it waiting there.
func (c *link) call(rules string, o *wire.Op) (key string) {
	c.send(o)
	c.t.until(rules, "the handler to be called", func() bool {
		select {
		case frame := <-c.in:
			c.take(frame)
			c.t.fail(rules, "the handler was not called for %q", o.ID)
		default:
		}
		return len(c.t.adapter.events) > 0
	})
	return c.t.held(rules, o.ID)
}

func (t *trial) release(outcome string) { t.do("", control.Request{Do: "release", Outcome: outcome}) }

// finish calls o's handler, ends it with the outcome, and sits out any wait.
func (c *link) finish(rules string, o *wire.Op, outcome, want string) (key string) {
	key = c.call(rules, o)
	c.t.release(outcome)
	c.t.sitOut(c.answer(rules, o.ID, want))
	return key
}

// sitOut adds a little to the wait, for rounding and coarse timers.
func (t *trial) sitOut(r *wire.Result) {
	if r.Status == wire.Retry {
		t.sleep(time.Duration(r.Wait+50) * time.Millisecond)
	}
}
