package sender_test

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

func accept(op *wire.Op) *wire.Result {
	return &wire.Result{ID: op.ID, Status: wire.Accepted, Body: []byte{1}}
}

// awaitHangUp reads until the connection ends, and returns the error that the sender sent, if any.
func awaitHangUp(p *rig.Peer) (fault *wire.Error) {
	for m, err := p.Message(); err == nil; m, err = p.Message() {
		fault, _ = m.(*wire.Error)
	}
	return fault
}

// S1, S2, S5, S8, S10
func TestWhatIsUnansweredIsSentAgainUnchanged(t *testing.T) {
	w := rig.New(t)
	fake, s := w.Fake(), w.Sender()
	w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, rig.Write, []string{"a", "b", "c"}, sender.IfVersion("r", 0), sender.WithDeadline(w.Clock.Now()))))
	first := fake.Accept()
	a, b, c := rig.Next[*wire.Op](first), rig.Next[*wire.Op](first), rig.Next[*wire.Op](first)
	if a.Stamp != uint64(w.Clock.Now().UnixMicro()) || a.After != 0 || b.After != a.Stamp || c.After != b.Stamp || a.IfVersion == nil {
		t.Fatalf("got %+v, %+v, %+v", a, b, c)
	}
	first.Send(accept(a))
	w.Eventually("the answer is taken", func() bool { return s.Status().Pending == 2 })
	w.Must(first.Close())
	b.After = 0
	for restarted := range 2 {
		p := fake.Accept()
		if !bytes.Equal(p.Hello.Outbox, first.Hello.Outbox) || p.Hello.Settled != a.Stamp {
			t.Fatalf("got %+v after %+v", p.Hello, first.Hello)
		}
		if again := []*wire.Op{rig.Next[*wire.Op](p), rig.Next[*wire.Op](p)}; !reflect.DeepEqual(again, []*wire.Op{b, c}) {
			t.Fatalf("got %+v and %+v", again[0], again[1])
		}
		if restarted == 0 {
			fake.Close()
			w.Must(errors.Join(p.Close(), s.Close()))
			w.Clock.Advance(rig.Year)
			fake, s = w.Fake(), w.Sender()
		} else {
			p.Send(accept(b), accept(c))
		}
	}
	w.Must(s.Flush(w.Ctx))
}

// S10, S11
func TestOnlyAStoredAnswerIsSettled(t *testing.T) {
	w := rig.New(t)
	db, fake := w.DB(), w.Fake()
	s := w.Sender(inDB(db))
	p := fake.Accept()
	w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, rig.Write, []string{"a", "b", "c"})))
	a, b, c := rig.Next[*wire.Op](p), rig.Next[*wire.Op](p), rig.Next[*wire.Op](p)
	p.Send(accept(a))
	w.Eventually("the answer is stored", func() bool { return entryOf(w, s, handoff.ID(a.ID)).Payload == nil })

	blocker, err := db.Begin(true)
	w.Must(err)
	defer func() { _ = blocker.Rollback() }()
	p.Send(accept(b), &wire.Result{ID: c.ID, Status: wire.Retry})
	for resent := false; !resent; {
		m, err := p.Message()
		w.Must(err)
		if settle, ok := m.(*wire.Settle); ok && settle.UpTo > a.Stamp {
			t.Fatal("the sender settled what it could not commit")
		}
		_, resent = m.(*wire.Op)
	}
	w.Must(blocker.Rollback())
	p.Send(accept(c))
	for settled := a.Stamp; settled != c.Stamp; {
		settled = rig.Next[*wire.Settle](p).UpTo
	}
}

// P1: without it, a sender that never came back would leave its records behind.
func TestCloseSettles(t *testing.T) {
	w := rig.New(t)
	fake, s := w.Fake(), w.Sender()
	p, op := fake.Accept(), w.Enqueue(s, "a")
	sent := rig.Next[*wire.Op](p)
	p.Send(accept(sent))
	w.WantLine(op, 1)
	w.Must(s.Close())
	if settle := rig.Next[*wire.Settle](p); settle.UpTo != sent.Stamp {
		t.Fatalf("got %+v", settle)
	}
}

// S7
func TestNewStampsAreAboveTheReceiversLast(t *testing.T) {
	w := rig.New(t)
	fake, s := w.Fake(), w.Sender()
	const last = 1 << 52
	p := fake.Accept(func(welcome *wire.Welcome) { welcome.Last = last })
	w.Eventually("the sender is connected", func() bool { return s.Status().Connected })
	w.Enqueue(s, "a")
	op := rig.Next[*wire.Op](p)
	p.Send(accept(op))
	if op.Stamp != last+1 {
		t.Fatalf("the stamp is %d", op.Stamp)
	}
}

// M7, S2
func TestAReceiverThatBreaksTheProtocolCostsOnlyAConnection(t *testing.T) {
	w := rig.New(t)
	fake, s := w.Fake(), w.Sender()
	op := w.Enqueue(s, "a", sender.WithID("a"))
	for _, bad := range []func(*wire.Welcome){
		func(welcome *wire.Welcome) { welcome.Name = "someone.else" },
		func(welcome *wire.Welcome) { welcome.Version = 2 },
		func(welcome *wire.Welcome) { welcome.Last = wire.MaxInt },
	} {
		_ = rig.Next[*wire.Error](fake.Accept(bad))
	}
	refusal := &wire.Result{ID: "a", Status: wire.Rejected, Code: "too late"}
	for _, bad := range []wire.Message{&wire.Result{ID: "b", Status: wire.Rejected}, &wire.Lookup{ID: "a"}, wire.Errorf(wire.Unavailable, "no")} {
		p := fake.Accept()
		rig.Next[*wire.Op](p)
		p.Send(bad, refusal)
		_, own := bad.(*wire.Error)
		if fault := awaitHangUp(p); (fault == nil) != own {
			t.Fatalf("after %+v the sender said %v", bad, fault)
		}
	}
	p := fake.Accept()
	p.Send(accept(rig.Next[*wire.Op](p)))
	w.WantLine(op, 1)
}

var blobKind = handoff.NewKind[[]byte, uint64]("blob")

func numberedBlobs(count, size int) (blobs [][]byte) {
	for i := range count {
		blobs = append(blobs, bytes.Repeat([]byte{byte(i)}, size))
	}
	return blobs
}

// M6
func TestABacklogLargerThanTheWindowDrainsAndItsSpaceIsGivenBack(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	fake, s := w.Fake(), w.Sender()
	p := fake.Accept()
	blobs := append(numberedBlobs(220, 256<<10), make([]byte, wire.MaxPayload-5))
	w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, blobKind, blobs)))
	full := w.Size(w.OutboxPath())
	for _, blob := range blobs {
		op := rig.Next[*wire.Op](p)
		if !bytes.Equal(op.Payload[5:], blob) {
			t.Fatalf("got %.20q in place of %.20q", op.Payload, blob)
		}
		p.Send(accept(op))
	}
	w.Must(s.Flush(w.Ctx))
	w.Eventually("the file is small again", func() bool { return w.Size(w.OutboxPath()) < full/3 })
	last := w.Enqueue(s, "the outbox still works")
	p.Send(accept(rig.Next[*wire.Op](p)))
	w.WantLine(last, 1)
}

func TestARestoredSenderIsToldWhatIsStale(t *testing.T) {
	w := rig.New(t)
	r, s := w.Start(), w.Sender()
	w.Must(s.Close())
	restore := w.Backup(w.OutboxPath())
	w.Clock.Advance(rig.Day)
	s = w.Sender()
	w.WantLine(w.Enqueue(s, "a", sender.WithID("a")), 1)
	w.Must(errors.Join(s.Close(), r.Close()))

	restore()
	w.Clock.Advance(-rig.Day)
	s = w.Sender()
	again, stale := w.Enqueue(s, "a", sender.WithID("a")), w.Enqueue(s, "b")
	r = w.Start()
	w.WantLine(again, 1)
	w.WantRejection(rig.ErrOf(stale.Wait(w.Ctx)), handoff.CodeStale)
	w.WantLine(w.Enqueue(s, "b"), 2)
	w.WantJournal(r, "a", "b")
}
