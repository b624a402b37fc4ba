package sender_test

import (
	"context"
	"errors"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

func entryOf(w *rig.World, s *sender.Sender, id handoff.ID) sender.Entry {
	w.T.Helper()
	entry, err := s.Get(id)
	w.Must(err)
	return entry
}

// wantRefused checks both the list and its count.
func wantRefused(w *rig.World, s *sender.Sender, lines ...string) {
	w.T.Helper()
	wantListed(w, s.Refused(), lines...)
	if got := s.Status().Refused; got != len(lines) {
		w.T.Fatalf("the status counts %d refused; want %d", got, len(lines))
	}
}

func TestATimeOutLosesNothing(t *testing.T) {
	w := rig.New(t)
	s := w.Sender()
	op := w.Enqueue(s, "a")
	w.Eventually("the sender has tried", func() bool { return s.Status().Err != nil })
	for _, err := range []error{rig.ErrOf(op.Wait(w.Soon())), s.Flush(w.Soon())} {
		for _, target := range []error{handoff.ErrPending, context.DeadlineExceeded, handoff.ErrNotRunning} {
			testenv.WantError(t, err, target, rig.To)
		}
	}
	waits := []<-chan error{rig.Go(func() error { return rig.ErrOf(op.Wait(w.Ctx)) }), rig.Go(func() error { return s.Flush(w.Ctx) })}
	testenv.WantError(t, rig.ErrOf(op.Wait(w.Soon())), handoff.ErrPending, "") // leaves the other waiters in place
	w.Start()
	w.WantLine(op, 1)
	w.Must(errors.Join(rig.Receive(w, waits[0]), rig.Receive(w, waits[1])))
	w.WantLine(op, 1)
}

func TestGetFollowsAnOperationUntilItIsPruned(t *testing.T) {
	w := rig.New(t)
	s := w.Sender()
	testenv.WantError(t, rig.ErrOf(s.Get("a")), handoff.ErrNotFound, `"a"`)
	w.Enqueue(s, "a", sender.WithID("a"))
	w.Enqueue(s, "reject", sender.WithID("refused"))
	w.Enqueue(s, "retry", sender.WithID("pending"))
	var line string
	var n uint64
	if e := entryOf(w, s, "a"); e.DecodePayload(&line) != nil || line != "a" || e.Kind != rig.Write.Name() || !errors.Is(e.DecodeResult(&n), handoff.ErrPending) {
		t.Fatalf("while it is pending: %+v", e)
	}
	r := w.Start()
	w.Eventually("two are answered", func() bool { return s.Status().Pending == 1 })
	w.Must(errors.Join(s.Close(), r.Close()))

	w.AgeSender(1)
	s = w.Sender()
	if e := entryOf(w, s, "a"); e.DecodeResult(&n) != nil || n != 1 || e.DecodePayload(&line) == nil {
		t.Fatalf("once it is accepted: %+v", e)
	}
	w.Must(s.Close())

	w.AgeSender(3)
	s = w.Sender()
	testenv.WantError(t, rig.ErrOf(s.Get("a")), handoff.ErrNotFound, `"a"`)
	w.WantRejection(entryOf(w, s, "refused").Err, rig.Refusal)
	wantRefused(w, s, "reject")
	wantListed(w, s.Pending(), "retry")
}

func TestARefusalStaysUntilTheAppKnows(t *testing.T) {
	w := rig.New(t)
	w.Start()
	w.Connect(rig.Hello(0, 0)).Ask(rig.Op("taken", "by a script", 0, 0), "accepted")
	s := w.Sender()
	awaited := w.Enqueue(s, "reject awaited")
	w.WantRejection(rig.ErrOf(awaited.Wait(w.Ctx)), rig.Refusal)
	wantRefused(w, s)

	later, dismissed := w.Enqueue(s, "reject later"), w.Enqueue(s, "reject dismissed")
	w.Enqueue(s, "mismatch", sender.WithID("taken"))
	w.WantLine(w.Enqueue(s, "a"), 2)
	wantRefused(w, s, "reject later", "reject dismissed", "mismatch") // whether or not they are stored yet
	w.Must(s.Flush(w.Ctx))
	wantRefused(w, s, "reject later", "reject dismissed", "mismatch")
	w.WantRejection(rig.ErrOf(later.Wait(w.Ctx)), rig.Refusal)
	wantRefused(w, s, "reject dismissed", "mismatch")
	w.Must(errors.Join(s.Dismiss(w.Ctx, dismissed.ID()), s.Dismiss(w.Ctx, dismissed.ID())))
	w.Must(s.Close())

	s = w.Sender()
	wantRefused(w, s, "mismatch")
	testenv.WantError(t, entryOf(w, s, "taken").Err, handoff.ErrMismatch, "taken")
	if e := entryOf(w, s, dismissed.ID()); e.Payload != nil || e.Err == nil {
		t.Fatalf("after Dismiss: %+v", e)
	}
	testenv.WantError(t, s.Dismiss(w.Ctx, "none"), handoff.ErrNotFound, "none")
	testenv.WantError(t, s.Dismiss(w.Ctx, w.Enqueue(s, "retry").ID()), handoff.ErrPending, "cancelled")
}

func TestLongListingsAllowCallsInTheLoop(t *testing.T) {
	w := rig.New(t)
	s := w.Sender()
	lines := numberedLines(30, 100<<10)
	w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, rig.Write, lines)))
	wantListed(w, s.Pending(), lines...)
	for entry, err := range s.Pending() {
		w.Must(err)
		w.Must(s.Cancel(w.Ctx, entry.ID))
		break
	}
	w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, handoff.NewKind[string, int]("unknown"), lines)))
	w.Start()
	w.Must(s.Flush(w.Ctx))
	wantRefused(w, s, append(lines[:1:1], lines...)...)
	for entry, err := range s.Refused() {
		w.Must(err)
		w.Must(s.Dismiss(w.Ctx, entry.ID))
	}
	wantRefused(w, s)
}

// S13
func TestCancelFreesAQueueThatIsPutOff(t *testing.T) {
	w := rig.New(t)
	r, s := w.Start(), w.Sender()
	done, stuck, behind, last := w.Enqueue(s, "done"), w.Enqueue(s, "retry"), w.Enqueue(s, "behind"), w.Enqueue(s, "last")
	w.Eventually("the head is put off", func() bool { return s.Status().HeadErr != nil })
	testenv.WantError(t, rig.ErrOf(last.Wait(w.Soon())), handoff.ErrPending, string(stuck.ID()))
	w.Must(errors.Join(s.Cancel(w.Ctx, done.ID()), s.Cancel(w.Ctx, behind.ID())))
	if !entryOf(w, s, behind.ID()).Cancelled || entryOf(w, s, last.ID()).Cancelled {
		t.Fatal("Get does not show which one is cancelled")
	}
	w.WantJournal(r, "done")
	w.Must(s.Cancel(w.Ctx, stuck.ID()))
	w.WantRejection(rig.ErrOf(stuck.Wait(w.Ctx)), handoff.CodeCancelled)
	w.WantRejection(rig.ErrOf(behind.Wait(w.Ctx)), handoff.CodeCancelled)
	w.WantLine(done, 1)
	w.WantLine(last, 2)
	testenv.WantError(t, s.Cancel(w.Ctx, "none"), handoff.ErrNotFound, "none")
}

// S4
func TestAnAnswerReachesTheAppAsItCame(t *testing.T) {
	w := rig.New(t)
	fake, s := w.Fake(), w.Sender()
	p := fake.Accept()
	answer := func(result wire.Result) *sender.Op[uint64] {
		op := w.Enqueue(s, "a")
		result.ID = rig.Next[*wire.Op](p).ID
		p.Send(&result)
		return op
	}
	bare := answer(wire.Result{Status: wire.Accepted, Replayed: true})
	odd := answer(wire.Result{Status: wire.Accepted, Body: []byte("\x61x")})
	forgotten := answer(wire.Result{Status: wire.Forgotten, Code: "failed", Message: "no paper"})
	rejected := answer(wire.Result{Status: wire.Rejected, Code: "c", Message: "m", Version: new(uint64(7))})
	for range 2 { // from memory, then from the store
		w.WantLine(bare, 0)
		if _, err := odd.Wait(w.Ctx); err == nil || entryOf(w, s, odd.ID()).Err != nil || !entryOf(w, s, bare.ID()).Replayed {
			t.Fatalf("a result of the wrong type gave %v", err)
		}
		testenv.WantError(t, rig.ErrOf(forgotten.Wait(w.Ctx)), handoff.ErrForgotten, "no paper")
		if got := w.WantRejection(rig.ErrOf(rejected.Wait(w.Ctx)), "c"); got != (handoff.Rejection{Code: "c", Message: "m", Version: 7, ID: rejected.ID()}) {
			t.Fatalf("got %+v", got)
		}
		w.Must(s.Flush(w.Ctx))
	}
}
