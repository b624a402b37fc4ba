package loadtest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

// noticeHangUp outlasts the moment for which a request may still start after a hang-up.
func noticeHangUp() { time.Sleep(1500 * time.Millisecond) }

// holdLock keeps the receiver's write lock until the gate opens.
func holdLock(w *rig.World, r *receiver.Receiver) *rig.Gate {
	gate := w.Gate()
	go func() { _ = r.Update(w.Ctx, func(*receiver.Tx) error { gate.Pass(); return nil }) }()
	gate.Reached()
	return gate
}

var slow = handoff.NewKind[string, uint64]("slow")

func TestANewSenderAndALargePayloadDoNotWaitForBacklogs(t *testing.T) {
	t.Run("Handle", func(t *testing.T) {
		passBacklogs(t, func(r *receiver.Receiver, work func()) {
			receiver.Handle(r, slow, func(*receiver.Tx, string) (uint64, error) { work(); return 0, nil })
		})
	})
	t.Run("HandleBolt", func(t *testing.T) {
		passBacklogs(t, func(r *receiver.Receiver, work func()) {
			receiver.HandleBolt(r, slow, func(context.Context, *bbolt.Tx, receiver.Call, string) (uint64, error) { work(); return 0, nil })
		})
	})
}

func passBacklogs(t *testing.T, handleSlow func(r *receiver.Receiver, work func())) {
	const busy, backlog = 20, 500
	w := rig.New(t)
	r := w.Receiver()
	var handled atomic.Int64
	handleSlow(r, func() {
		time.Sleep(20 * time.Millisecond) // a whole transaction
		handled.Add(1)
	})
	count := handoff.NewKind[string, uint64]("count")
	receiver.Handle(r, count, func(*receiver.Tx, string) (uint64, error) { return uint64(handled.Load()), nil })
	w.Serve(r)
	for i := range busy {
		writeInBackground(w.Connect(rig.Hello(byte(i+1), 0)), framesOf(w, ofKind(slow, chain(fmt.Sprint(i), 1, backlog, 4096))))
	}
	w.Eventually("all have had turns", func() bool { return handled.Load() > 2*busy })

	turnsWaited := func(p *rig.Peer, op *wire.Op) int64 {
		op.Kind = count.Name()
		before := handled.Load()
		var at int64
		w.Must(wire.Unmarshal(p.Ask(op, "accepted").Body, &at))
		return at - before
	}
	const calls = 10
	quiet, waited := w.Connect(rig.Hello(100, 0)), int64(0)
	for _, op := range chain("quiet", 1, calls, 0) {
		waited += turnsWaited(quiet, op)
	}
	if waited > calls*busy/4 {
		t.Errorf("%d small operations waited for %d turns of others", calls, waited)
	}
	if waited := turnsWaited(quiet, chain("large", calls+1, 1, wire.MaxPayload-100)[0]); waited > backlog {
		t.Errorf("a large operation waited for %d turns of others", waited)
	}
}

func TestAWelcomeWaitsForNoWriterAndAbandonedConnectionsGo(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	w.Connect(rig.Hello(1, 0)).Ask(rig.Op("first", "first", 1, 0), "accepted")
	gate := holdLock(w, r)
	before := runtime.NumGoroutine()
	for i := range 50 {
		p := w.Connect(rig.Hello(1, 1))
		p.Send(rig.Op(fmt.Sprint(i), "abandoned", 2, 1))
		if i%2 == 0 { // the length of a frame for which there is no room, so that reading stalls
			w.Must(rig.ErrOf(p.Write([]byte{1, 0, 0, 0})))
		}
		w.Must(p.Close())
	}
	noticeHangUp()
	if last := w.Connect(rig.Hello(1, 1)).Welcome.Last; last != 1 {
		t.Fatalf("welcome.last is %d", last)
	}
	w.Eventually("the connections are gone", func() bool { return runtime.NumGoroutine() < before+10 })
	gate.Open()
	w.Connect(rig.Hello(1, 1)).Ask(rig.Op("second", "second", 2, 1), "accepted")
	w.WantJournal(r, "first", "second")
}

// S13: a sender withdraws what it has sent by hanging up.
func TestWhatWaitsBehindAnExternalCallIsNotDecidedAfterAHangUp(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	open := handleDialogs(w, r)
	w.Serve(r)
	p, behind := w.Connect(rig.Hello(1, 0)), rig.Op("b", "b", 2, 1)
	p.Send(ofKind(dialog, chain("a", 1, 1, 0))[0], behind)
	open.await(1)
	w.Must(p.Close())
	open.Open()

	p = w.Connect(rig.Hello(1, 0))
	w.Eventually("the first is answered", func() bool { return p.AskUntil(&wire.Lookup{ID: "a/1"}).Status.Final() })
	behind.Cancel = true
	p.Ask(behind, "rejected cancelled")
}

// S13, D5
func TestWhatWaitsForTheLockCanBeCalledBack(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	gate := holdLock(w, r)
	s := w.Sender()
	head := w.Enqueue(s, "cancelled")
	w.Enqueue(s, "kept")
	p, sent := w.Connect(rig.Hello(1, 0)), rig.Op("sent", "withdrawn", 1, 0)
	p.Send(sent)
	file := w.Drop(rig.Hello(2, 0), rig.Op("dropped", "withdrawn", 1, 0))
	w.Must(w.Dial().Close())
	noticeHangUp() // by then all have arrived
	w.Must(s.Cancel(w.Ctx, head.ID()))
	noticeHangUp()

	// These two are withdrawn at the last moment.
	w.Must(errors.Join(p.Close(), w.Endpoint().RemoveDrops(file)))
	gate.Open()
	w.WantRejection(rig.ErrOf(head.Wait(w.Ctx)), handoff.CodeCancelled)
	w.Must(s.Flush(w.Ctx))
	w.WantJournal(r, "kept")
}

func TestASenderWithoutAnOutboxIsServedAfterItHasHungUp(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	gate := holdLock(w, r)
	p := w.Connect(rig.Hello(0, 0))
	p.Send(rig.Op("a", "a", 0, 0))
	w.Must(p.Close())
	noticeHangUp()
	gate.Open()
	w.AwaitJournal(r, "a")
}

// If each lingered for answers, the last would give up on the outbox.
func TestCopiesOfASenderDoNotWaitForEachOthersAnswers(t *testing.T) {
	const copies = 30
	w := rig.New(t)
	r := w.Start()
	gate := holdLock(w, r)
	var running sync.WaitGroup
	for range copies {
		running.Go(func() {
			s, err := sender.Open(t.Context(), w.SenderConfig())
			if err != nil {
				t.Error(err)
				return
			}
			_, err = sender.Enqueue(w.Ctx, s, rig.Write, "x")
			if closeErr := s.Close(); err != nil || closeErr != nil {
				t.Error(err, closeErr)
			}
		})
	}
	running.Wait()
	gate.Open()
	if !t.Failed() {
		w.AwaitJournal(r, strings.Split(strings.Repeat("x", copies), "")...)
	}
}

// S15
func TestASenderThatHasMadeRoomConnectsAgainOnlyForWork(t *testing.T) {
	w := rig.New(t)
	fake, s := w.Fake(), w.Sender()
	p := fake.Accept()
	p.Send(wire.Errorf(wire.Busy, "make room"))
	w.Eventually("it is told why", func() bool { return strings.Contains(fmt.Sprint(s.Status().Err), "make room") })
	var enqueued atomic.Bool
	time.AfterFunc(time.Second, func() {
		enqueued.Store(true)
		_, _ = sender.Enqueue(w.Ctx, s, rig.Write, "a", sender.WithID("a"))
	})
	p = fake.Accept()
	if !enqueued.Load() {
		t.Fatal("it came back with no work")
	}
	if op := rig.Next[*wire.Op](p); op.ID != "a" {
		t.Fatalf("it sent %+v", op)
	}
}
