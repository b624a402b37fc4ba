package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
	"github.com/localhandoff/handoff/wire"
)

type modelEntry struct {
	Op     wire.Op
	Result *wire.Result
}

// modelSender passes the whole plain profile. With an outbox it has what the
// cases in the table of faults need.
type modelSender struct {
	model
	plain bool
	state struct {
		Outbox                        []byte
		Entries                       []*modelEntry
		Stamp, Settled, Dropped, Lost uint64
		Losses                        int
	}
}

func (m *modelSender) commit() {
	if !m.plain {
		m.write(m.state)
	}
}

func (m *modelSender) handle(r control.Request) (reply control.Reply, err error) {
	m.Lock()
	defer m.Unlock()
	s := &m.state
	switch r.Do {
	case "start":
		m.offset, reply.Profile = time.Duration(r.OffsetMS)*time.Millisecond, "plain"
		m.open(r, s)
		if !m.plain {
			reply.Profile = "outbox"
			if s.Outbox == nil || m.fault == "a new identity at each launch" {
				s.Outbox = []byte(rand.Text()[:16])
			}
			if m.fault == "an outbox only in memory" {
				s.Entries = nil
			}
		}
		m.commit()
		go m.deliver()
	case "clock":
		m.offset = time.Duration(r.OffsetMS) * time.Millisecond
	case "enqueue":
		return m.enqueue(r)
	case "result":
		return m.result(r.ID)
	case "lost":
		reply.Count = s.Losses
	case "close":
		m.drop()
	}
	return reply, nil
}

func (m *modelSender) enqueue(r control.Request) (control.Reply, error) {
	s := &m.state
	o := wire.Op{ID: cmp.Or(r.ID, rand.Text()), Kind: r.Kind, Payload: item(r.Text + strings.Repeat("x", r.Pad)), Resource: r.Resource, IfVersion: r.IfVersion}
	if r.Deadline != 0 {
		o.Deadline = &r.Deadline
	}
	if err := wire.Check(&o); err != nil {
		return control.Reply{}, err
	}
	if !m.plain {
		now := uint64(m.now().UnixMicro())
		s.Stamp++
		if now > s.Stamp && now <= 1<<52 || m.fault == "stamps from the clock alone" {
			s.Stamp = now
		}
		o.Stamp = s.Stamp
	}
	s.Entries = append(s.Entries, &modelEntry{Op: o})
	m.commit()
	return control.Reply{ID: o.ID}, nil
}

func (m *modelSender) result(id string) (reply control.Reply, err error) {
	i := slices.IndexFunc(m.state.Entries, func(e *modelEntry) bool { return e.Op.ID == id })
	if i < 0 {
		return reply, errors.New("no such operation")
	}
	r := m.state.Entries[i].Result
	if r == nil {
		return control.Reply{Status: "pending"}, nil
	}
	reply = control.Reply{Status: string(r.Status), Code: r.Code, Version: orZero(r.Version)}
	if r.Body != nil {
		err = wire.Unmarshal(r.Body, &reply.Text)
	}
	return reply, err
}

// pending returns the entries without an answer, and the operations to send for them.
func (m *modelSender) pending() (entries []*modelEntry, ops []*wire.Op) {
	for _, e := range m.state.Entries {
		if e.Result == nil {
			o := e.Op
			if len(ops) > 0 && m.fault != "no after" {
				o.After = ops[len(ops)-1].Stamp
			}
			entries, ops = append(entries, e), append(ops, &o)
		}
	}
	return entries, ops
}

func (m *modelSender) hello() *wire.Hello {
	hello := plainHello()
	hello.Outbox = m.state.Outbox
	if m.fault != "no settled in hello" {
		hello.Settled = m.state.Settled
	}
	return hello
}

func (m *modelSender) drop() {
	s := &m.state
	_, ops := m.pending()
	if m.fault != "dropping all at each launch" {
		ops = slices.DeleteFunc(ops, func(o *wire.Op) bool { return o.Stamp <= s.Dropped })
	}
	if len(ops) > 0 && !m.plain {
		must(m.endpoint.PublishDrop([16]byte(s.Outbox), ops[0].Stamp, append(frames(m.hello()), opFrames(ops)...)))
		s.Dropped = ops[len(ops)-1].Stamp
		m.commit()
	}
}

func (m *modelSender) locked(f func()) {
	m.Lock()
	defer m.Unlock()
	f()
}

func (m *modelSender) deliver() {
	for attempt := 0; ; time.Sleep(tick) {
		conn, err := m.endpoint.Dial(context.Background())
		if err != nil {
			continue
		}
		in := make(chan wire.Message, 1000)
		go func() {
			defer close(in)
			for frames := wire.NewReader(conn); ; {
				message, err := frames.Read(wire.MaxFrame)
				if err != nil {
					return
				}
				in <- message
			}
		}()
		attempt++
		m.converse(in, func(data []byte) { _, _ = conn.Write(data) }, attempt)
		conn.Close()
	}
}

func (m *modelSender) converse(in <-chan wire.Message, write func([]byte), attempt int) {
	var hello *wire.Hello
	m.locked(func() { hello = m.hello() })
	write(frames(hello))
	w, ok := (<-in).(*wire.Welcome)
	if !ok || w.Name != receiverName || w.Version != 1 {
		return
	}
	m.locked(func() { m.welcomed(w) })
	for alone := m.plain; ; {
		var entries []*modelEntry
		var ops []*wire.Op
		m.locked(func() { entries, ops = m.pending() })
		if len(ops) > 0 && alone {
			ops = ops[:1]
		}
		if len(ops) > 0 && attempt > 1 && m.fault == "a new ID on each retry" {
			ops[0].ID = rand.Text()
		}
		write(opFrames(ops))
		stopped := false
		for i, o := range ops {
			r, ok := (<-in).(*wire.Result)
			switch {
			case !ok || r.ID != o.ID:
				return
			case !r.Status.Final() && (r.Status != "queued" || m.fault != "an unknown status taken as final"):
				stopped = true
			case !stopped || m.fault == "taking answers behind the head":
				m.locked(func() { m.store(entries[i], r, write) })
			}
		}
		alone = m.plain || stopped
		select {
		case <-in:
			return
		case <-time.After(tick):
		}
	}
}

func (m *modelSender) welcomed(w *wire.Welcome) {
	s := &m.state
	if m.fault != "ignoring last" {
		s.Stamp = max(s.Stamp, w.Last)
	}
	if w.Lost > s.Lost && m.fault != "ignoring lost" {
		s.Lost, s.Losses = w.Lost, s.Losses+1
	}
	m.commit()
}

func (m *modelSender) store(e *modelEntry, r *wire.Result, write func([]byte)) {
	s := &m.state
	e.Result = r
	if m.plain {
		return
	}
	for _, f := range must(m.endpoint.Drops()) {
		if f.Outbox == [16]byte(s.Outbox) && m.fault != "keeping drop files" {
			sure(m.endpoint.RemoveDrops(f))
		}
	}
	if m.fault != "a dropped mark that never falls" {
		s.Dropped = 0
	}
	// With the fault, the answer waits for the next commit.
	s.Settled = e.Op.Stamp
	if m.fault != "settling before storing" {
		m.commit()
	}
	if m.fault != "taking answers behind the head" { // or the settle would give it away first
		write(frames(&wire.Settle{UpTo: s.Settled}))
	}
}
