package conformance

import (
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

// This file is the suite in the part of a receiver, to test a sender.

type stage struct {
	accepted chan net.Conn // nil while the suite is not listening
	stop     func()
	link     *link // the current connection, if any
	hello    *wire.Hello
	greeting func(*link) // sends something else in place of the usual welcome

	jobs     []*job // in the order of enqueueing
	outbox   []byte
	last     uint64 // for welcome
	lost     uint64
	answered uint64 // the highest stamp that the sender may have a final answer to
	settled  uint64 // the highest that it has settled
}

// A job is an operation that the sender was asked to enqueue.
type job struct {
	control.Request
	first    *wire.Op // as it was first seen
	answered bool
}

func (j *job) payload() []byte { return item(j.Text + strings.Repeat("x", j.Pad)) }

func (t *trial) listen() {
	if t.stage.accepted == nil {
		t.listenAt(t.endpoint)
	}
}

func (t *trial) listenAt(e *endpoint.Endpoint) {
	lock, err := e.Lock()
	t.ok(err)
	t.cleanup(func() { lock.Close() })
	listener, err := e.Listen()
	t.ok(err)
	t.log("listen")
	accepted, stopped := make(chan net.Conn), make(chan struct{})
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(tick)
				continue
			}
			select {
			case accepted <- conn.Conn:
			case <-stopped:
				conn.Close()
			}
		}
	})
	t.stage.accepted = accepted
	t.stage.stop = sync.OnceFunc(func() {
		close(stopped)
		listener.Close()
		accepting.Wait()
		lock.Close()
	})
	t.cleanup(t.stage.stop)
}

func (t *trial) unlisten() {
	if s := &t.stage; s.accepted != nil {
		t.log("stop listening")
		s.stop()
		s.accepted = nil
		t.hangUp()
	}
}

func (t *trial) hangUp() {
	if s := &t.stage; s.link != nil {
		s.link.close()
		s.link, s.hello = nil, nil
	}
}

// launch starts the sender with the receiver there.
func (t *trial) launch() {
	t.listen()
	t.start()
}

func (t *trial) relaunch() {
	t.kill()
	t.launch()
}

// enqueue needs a text that no other operation of the case has.
func (t *trial) enqueue(text string) *job { return t.enqueueWith(control.Request{Text: text}) }

func (t *trial) enqueueWith(r control.Request) *job {
	r.Do = "enqueue"
	if r.Kind == "" {
		r.Kind = "append"
	}
	id := t.do("", r).ID
	t.check("S1", id != "" && (r.ID == "" || r.ID == id), "enqueue gave the ID %q", id)
	r.ID = id
	t.stage.jobs = append(t.stage.jobs, &job{Request: r})
	return t.stage.jobs[len(t.stage.jobs)-1]
}

func (t *trial) welcome() *wire.Welcome {
	return &wire.Welcome{
		Version: wire.Version, Name: receiverName, Retention: uint64(30 * day.Seconds()), Kinds: []string{"append"},
		Last: t.stage.last, Lost: t.stage.lost,
	}
}

// step waits up to limit for one thing to happen: a connection, a frame, or the
// connection's end. It returns an operation if that is what came.
func (t *trial) step(limit time.Duration) (o *wire.Op, happened bool) {
	s := &t.stage
	accepted, in := s.accepted, chan []byte(nil)
	if s.link != nil {
		accepted, in = nil, s.link.in
	}
	select {
	case conn := <-accepted:
		t.log("accept")
		s.link = t.newLink(conn)
	case frame := <-in:
		return t.receive(s.link.take(frame)), true
	case <-time.After(limit):
		return nil, false
	}
	return nil, true
}

func (t *trial) receive(m wire.Message) *wire.Op {
	s := &t.stage
	hello, isHello := m.(*wire.Hello)
	if _, isError := m.(*wire.Error); m == nil || isError {
		t.hangUp()
		return nil
	}
	t.check("M1", isHello == (s.hello == nil), "%s is out of place", m.Type())
	switch m := m.(type) {
	case *wire.Hello:
		t.inspectHello(hello)
		s.hello = hello
		if greeting := s.greeting; greeting != nil {
			s.greeting = nil
			greeting(s.link)
		} else {
			s.link.send(t.welcome())
		}
	case *wire.Settle:
		t.check("F11", s.hello.Outbox != nil, "settle came without an outbox")
		t.inspectSettled(m.UpTo)
	case *wire.Op:
		t.inspectOp(m)
		return m
	default:
		t.fail("F11", "%s came from the sender", m.Type())
	}
	return nil
}

// watch deals with all that comes until an operation does, or a pause of limit.
func (t *trial) watch(limit time.Duration) *wire.Op {
	for t.ctx.Err() == nil {
		if o, happened := t.step(limit); o != nil || !happened {
			return o
		}
	}
	return nil
}

func (t *trial) anyOp(rules string) (o *wire.Op) {
	t.until(rules, "an operation", func() bool {
		o = t.watch(tick)
		return o != nil
	})
	return o
}

// next expects j's operation, on this connection or a new one.
func (t *trial) next(rules string, j *job) *wire.Op {
	o := t.anyOp(rules)
	t.check(rules, o.ID == j.ID, "%q came where %q was due", o.ID, j.ID)
	return o
}

// accepted is the true result of an operation in every case.
func accepted(o *wire.Op) *wire.Result {
	return &wire.Result{ID: o.ID, Status: wire.Accepted, Body: item("did " + o.ID)}
}

// decided notes that o is being given a final answer.
func (t *trial) decided(o *wire.Op) {
	s := &t.stage
	s.jobs[t.jobIndex(o)].answered = true
	s.answered, s.last = max(s.answered, o.Stamp), max(s.last, o.Stamp)
}

func (t *trial) respond(o *wire.Op, r *wire.Result) {
	if r.Status.Final() {
		t.decided(o)
	}
	t.stage.link.send(r)
}

func (t *trial) outcome(j *job) control.Reply {
	return t.do("S6", control.Request{Do: "result", ID: j.ID})
}

// told waits until the app has a final result for j, which must be want.
func (t *trial) told(rules string, j *job, want control.Reply) {
	var got control.Reply
	t.until(rules, "the app to be told the result of "+describeValue(j.ID), func() bool {
		got = t.outcome(j)
		return got.Status != "pending"
	})
	t.check(rules, got.Status == want.Status && got.Code == want.Code && got.Version == want.Version && got.Text == want.Text,
		"the app was told %s with code %q, version %d and body %s", got.Status, got.Code, got.Version, describeValue(got.Text))
}

func (t *trial) toldAccepted(rules string, j *job) {
	t.told(rules, j, control.Reply{Status: "accepted", Text: "did " + j.ID})
}

func (t *trial) stillPending(rules string, j *job) {
	got := t.outcome(j).Status
	t.check(rules, got == "pending", "the app was told that %q is %s", j.ID, got)
}

// serve accepts whatever comes, until the app knows that the jobs were accepted.
func (t *trial) serve(rules string, jobs ...*job) {
	t.listen()
	for _, j := range jobs {
		t.until(rules, "the app to be told the result of "+describeValue(j.ID), func() bool {
			for o := t.watch(tick); o != nil; o = t.watch(tick) {
				t.respond(o, accepted(o))
			}
			return t.outcome(j).Status != "pending"
		})
		t.toldAccepted(rules, j)
	}
}

// hungUp waits for the sender to end the current connection.
func (t *trial) hungUp(rules string) {
	c := t.stage.link
	t.until(rules, "the sender to hang up", func() bool {
		if t.stage.link == c {
			t.step(tick)
		}
		return t.stage.link != c
	})
}
