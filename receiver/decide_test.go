package receiver_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/wire"
)

// edited returns op after a change.
func edited(op *wire.Op, edit func(*wire.Op)) *wire.Op {
	edit(op)
	return op
}

// ofKind is rig.Op for another kind whose payload is text.
func ofKind[R any](kind handoff.Kind[string, R], id, line string, stamp, after uint64) *wire.Op {
	return edited(rig.Op(id, line, stamp, after), func(op *wire.Op) { op.Kind = kind.Name() })
}

// R5: an operation with every fault gets the first code, and mending that one reveals the next.
func TestRefusalsComeInOrder(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	p := w.Connect(rig.Hello(1, 0))
	p.Ask(rig.Op("first", "first", 100, 0), "accepted")
	op := wire.Op{
		Kind: "none", Payload: []byte{7}, Stamp: 50, Cancel: true, Deadline: new(uint64(1)),
		Requires: []string{"deadline", "colour"}, Resource: "r", IfVersion: new(uint64(9)),
	}
	for _, step := range []struct {
		code string
		mend func()
	}{
		{handoff.CodeStale, func() { op.Stamp = 200 }},
		{handoff.CodeCancelled, func() { op.Cancel = false }},
		{handoff.CodeDeadlinePassed, func() { op.Deadline = new(uint64(w.Clock.Now().UnixMilli())) }},
		{handoff.CodeUnsupported, func() { op.Requires = op.Requires[:1] }},
		{handoff.CodeUnknownKind, func() { op.Kind = rig.Write.Name() }},
		{handoff.CodeBadPayload, func() { op.Payload = rig.Op("", "mended", 0, 0).Payload }},
		{handoff.CodePreconditionFailed, func() { op.IfVersion = new(uint64(0)) }},
	} {
		op.ID = step.code
		p.Ask(&op, "rejected "+step.code)
		p.Ask(&op, "rejected "+step.code+" replayed")
		step.mend()
		op.Stamp++
	}
	op.ID = "mended"
	p.Ask(&op, "accepted")
	w.WantJournal(r, "first", "mended")
}

// R2 and R4 come before R5.
func TestBlockedThenStoredResultThenRefusals(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	p := w.Connect(rig.Hello(1, 0))
	p.Ask(rig.Op("b", "b", 20, 10), "blocked")
	p.Ask(&wire.Lookup{ID: "b"}, "unknown")
	p.Ask(rig.Op("a", "a", 10, 0), "accepted")
	p.Ask(rig.Op("a", "a", 30, 20), "blocked")
	p.Ask(edited(rig.Op("a", "a", 10, 0), func(op *wire.Op) { op.Cancel, op.Deadline = true, new(uint64(1)) }), "accepted replayed")
	p.Ask(rig.Op("b", "b", 20, 10), "accepted")
	w.WantJournal(r, "a", "b")
}

// R4, R13
func TestOtherContentIsAMismatchAndTheQueueGoesOn(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	p := w.Connect(rig.Hello(1, 0))
	original := func(stamp uint64) *wire.Op {
		return edited(rig.Op("a", "a", stamp, stamp-1), func(op *wire.Op) { op.Resource = "r" })
	}
	first := p.Ask(original(1), "accepted")
	p.Ask(edited(original(2), func(op *wire.Op) { op.Kind = "other" }), "mismatch")
	p.Ask(edited(original(3), func(op *wire.Op) { op.Payload = []byte("\x61b") }), "mismatch")
	p.Ask(edited(original(4), func(op *wire.Op) { op.Resource = "s" }), "mismatch")
	p.Ask(edited(original(5), func(op *wire.Op) { op.IfVersion = new(uint64(0)) }), "mismatch")
	if again := p.Ask(original(6), "accepted replayed"); !slices.Equal(again.Body, first.Body) || *again.Version != *first.Version {
		t.Fatalf("the replay is %+v; want %+v", again, first)
	}
	p.Ask(rig.Op("b", "b", 7, 6), "accepted")
	w.WantJournal(r, "a", "b")
}

// R15
func TestRecordsBelongToTheSendersName(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	w.Connect(rig.Hello(1, 0)).Ask(rig.Op("a", "one", 1, 0), "accepted")
	w.Connect(rig.Hello(2, 0)).Ask(rig.Op("a", "one", 1, 0), "accepted replayed")
	w.Connect(rig.Hello(0, 0)).Ask(rig.Op("a", "one", 0, 0), "accepted replayed")
	other := rig.Hello(1, 0)
	other.From = "another.app"
	w.Connect(other).Ask(rig.Op("a", "two", 1, 0), "accepted")
	w.WantJournal(r, "one", "two")
}

// R8 to R10, R14
func TestFailedHandlersLeaveNothingAndSpareTheirNeighbours(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	counted := handoff.NewKind[string, uint64]("counted")
	var mu sync.Mutex
	var calls, committed []string
	note := func(list *[]string, line string) {
		mu.Lock()
		defer mu.Unlock()
		*list = append(*list, line)
	}
	receiver.Handle(r, counted, func(tx *receiver.Tx, line string) (uint64, error) {
		note(&calls, line)
		tx.AfterCommit(func() { note(&committed, line) })
		return rig.WriteLine(tx, line)
	})
	w.Serve(r)
	p := w.Connect(rig.Hello(0, 0))
	lines := []string{"a", "reject", "b", "fail", "c", "panic", "d", "retry", "e"}
	var batch []wire.Message
	for _, line := range lines {
		batch = append(batch, ofKind(counted, line, line, 0, 0))
	}
	p.Send(batch...)
	for i, want := range []string{"accepted", "rejected refused", "accepted", "retry", "accepted", "retry", "accepted", "retry", "accepted"} {
		if result := p.Want(want); want == "accepted" && result.Body[0] != byte(i/2+1) {
			t.Errorf("%s got line number %d, so a failure used one up", result.ID, result.Body[0])
		}
	}
	p.Ask(&wire.Lookup{ID: "retry"}, "unknown")
	good := []string{"a", "b", "c", "d", "e"}
	w.WantJournal(r, good...)
	w.Must(r.Close())
	if !slices.Equal(calls, lines) || !slices.Equal(committed, good) {
		t.Fatalf("the handler ran for %q, and AfterCommit for %q", calls, committed)
	}
}

func TestRacingConnectionsGiveOneEffect(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	handleBoltLines(r)
	w.Serve(r)
	peers := []*rig.Peer{w.Connect(rig.Hello(0, 0)), w.Connect(rig.Hello(0, 0)), w.Connect(rig.Hello(0, 0))}
	var want []string
	for i := range 100 {
		id := fmt.Sprint(i)
		want = append(want, id)
		for _, p := range peers {
			p.Send(ofKind([]handoff.Kind[string, uint64]{rig.Write, boltWrite}[i%2], id, id, 0, 0))
		}
		var got []string
		for _, p := range peers {
			got = append(got, rig.Describe(rig.Next[*wire.Result](p)))
		}
		slices.Sort(got)
		if !slices.Equal(got, []string{"accepted", "accepted replayed", "accepted replayed"}) {
			t.Fatalf("the three copies of %s got %q", id, got)
		}
	}
	w.WantJournal(r, want...)
}

func TestAnEmptyResultReplays(t *testing.T) {
	t.Run("struct", func(t *testing.T) { replayEmpty(t, struct{}{}) })
	t.Run("nil", func(t *testing.T) { replayEmpty[*int](t, nil) })
	t.Run("bytes", func(t *testing.T) { replayEmpty(t, []byte{}) })
}

func replayEmpty[R any](t *testing.T, empty R) {
	w := rig.New(t)
	kind := handoff.NewKind[string, R]("empty")
	for _, want := range []string{"accepted", "accepted replayed"} {
		r := w.Receiver()
		receiver.Handle(r, kind, func(tx *receiver.Tx, line string) (R, error) { return empty, rig.ErrOf(rig.WriteLine(tx, line)) })
		w.Serve(r)
		w.Connect(rig.Hello(0, 0)).Ask(ofKind(kind, "a", "a", 0, 0), want)
		w.WantJournal(r, "a")
		w.Must(r.Close())
	}
}

// R9, R2
func TestARetryIsNotOvertaken(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	p := w.Connect(rig.Hello(1, 0))
	for range 5 { // more often than a failure is allowed
		p.Send(rig.Op("a", "retry", 1, 0), rig.Op("b", "b", 2, 1))
		if result := p.Want("retry"); result.Wait != 10 || result.Message != "retry" {
			t.Fatalf("got %+v; want the handler's wait and cause", result)
		}
		p.Want("blocked")
	}
	w.Connect(rig.Hello(1, 0)).Ask(rig.Op("b", "b", 2, 1), "blocked")
	w.WantJournal(r)
}

// R9
func TestShuttingDownRejectsNothing(t *testing.T) {
	for _, line := range []string{"reject", "fail", "panic"} {
		t.Run(line, func(t *testing.T) {
			w := rig.New(t)
			r, gate := w.Receiver(), w.Gate()
			kind := handoff.NewKind[string, uint64]("slow")
			receiver.Handle(r, kind, func(tx *receiver.Tx, line string) (uint64, error) {
				gate.Pass()
				<-tx.Context().Done()
				return rig.WriteLine(tx, line)
			})
			w.Serve(r)
			p := w.Connect(rig.Hello(1, 0))
			p.Send(ofKind(kind, "a", line, 1, 0), rig.Op("b", "b", 2, 1))
			gate.Reached()
			gate.Open()
			w.Must(r.Close())
			for m, err := p.Message(); err == nil; m, err = p.Message() {
				if result, ok := m.(*wire.Result); ok && result.Status.Final() {
					t.Fatalf("got %+v during shutdown", result)
				}
			}
			w.WantJournal(w.Start())
			p = w.Connect(rig.Hello(1, 0))
			if p.Welcome.Last != 0 {
				t.Fatalf("last is %d", p.Welcome.Last)
			}
			p.Ask(&wire.Lookup{ID: "a"}, "unknown")
		})
	}
}

// R10
func TestFailuresAreCountedAcrossRestarts(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	kind := handoff.NewKind[string, uint64]("timed")
	var calls []time.Time
	for {
		r := w.Receiver()
		receiver.Handle(r, kind, func(tx *receiver.Tx, line string) (uint64, error) {
			calls = append(calls, time.Now())
			return rig.WriteLine(tx, line)
		})
		w.Serve(r)
		p := w.Connect(rig.Hello(1, 0))
		p.Send(ofKind(kind, "a", "fail", 1, 0))
		answer := rig.Describe(rig.Next[*wire.Result](p))
		w.WantJournal(r)
		w.Must(r.Close())
		if answer == "rejected failed" {
			break
		} else if answer != "retry" || len(calls) > 3 {
			t.Fatalf("got %s after %d calls", answer, len(calls))
		}
		time.Sleep(30 * time.Millisecond) // sooner than the receiver asks
	}
	if len(calls) != 3 || calls[1].Sub(calls[0]) < 95*time.Millisecond || calls[2].Sub(calls[1]) < 995*time.Millisecond {
		t.Fatalf("the handler ran at %v; want three calls, 0.1 s and 1 s apart or more", calls)
	}
}

// R10
func TestAPassingFaultIsNotStored(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	kind := handoff.NewKind[string, []byte]("large")
	sizes := []int{wire.MaxBody + 1, wire.MaxBody - 5}
	receiver.Handle(r, kind, func(tx *receiver.Tx, line string) (body []byte, err error) {
		body, sizes = make([]byte, sizes[0]), sizes[1:]
		return body, rig.ErrOf(rig.WriteLine(tx, line))
	})
	w.Serve(r)
	p, op := w.Connect(rig.Hello(0, 0)), ofKind(kind, "a", "a", 0, 0)
	p.Ask(op, "retry")
	if result := p.AskUntil(op); result.Status != wire.Accepted || len(result.Body) != wire.MaxBody {
		t.Fatalf("got %s with %d bytes", result.Status, len(result.Body))
	}
	if result := p.Ask(op, "accepted replayed"); len(result.Body) != wire.MaxBody {
		t.Fatalf("the replay has %d bytes", len(result.Body))
	}
	w.WantJournal(r, "a")
}

func TestARejectionIsMadeToFit(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	kind := handoff.NewKind[string, int]("rude")
	receiver.HandleExternal(r, kind, func(context.Context, receiver.Call, string) (int, error) {
		return 0, fmt.Errorf("wrapped: %w", handoff.Reject("\xff"+strings.Repeat("é", 300), strings.Repeat("€\xc3", 3000)))
	})
	w.Serve(r)
	result := w.Connect(rig.Hello(0, 0)).AskUntil(ofKind(kind, "a", "a", 0, 0))
	if result.Status != wire.Rejected || !utf8.ValidString(result.Code+result.Message) || len(result.Message) < wire.MaxMessage-4 {
		t.Fatalf("got %+v", result)
	}
}

// R16
func TestWhatChangesNothingCommitsNothing(t *testing.T) {
	w := rig.New(t)
	db := w.DB()
	w.Start(inDB(db))
	p := w.Connect(rig.Hello(1, 0))
	p.Ask(rig.Op("a", "a", 1, 0), "accepted")
	before := w.Commits(db)
	p = w.Connect(rig.Hello(1, 0))
	p.Ask(rig.Op("a", "a", 1, 0), "accepted replayed")
	p.Ask(rig.Op("a", "other", 1, 0), "mismatch")
	p.Ask(rig.Op("c", "c", 3, 2), "blocked")
	p.Ask(rig.Op("b", "retry", 2, 1), "retry")
	p.Ask(&wire.Lookup{ID: "a"}, "accepted replayed")
	if after := w.Commits(db); after != before {
		t.Fatalf("there were %d commits", after-before)
	}
}

// R7, R4
func TestConditionalWrites(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	write := func(id string, version uint64) *wire.Op {
		return edited(rig.Op(id, id, 0, 0), func(op *wire.Op) { op.Resource, op.IfVersion = "doc", &version })
	}
	const conflict = "rejected " + handoff.CodePreconditionFailed
	p, q := w.Connect(rig.Hello(0, 0)), w.Connect(rig.Hello(0, 0))
	v1 := *p.Ask(write("a", 0), "accepted").Version
	if again := *p.Ask(write("a", 0), "accepted replayed").Version; again != v1 || v1 == 0 {
		t.Fatalf("the versions are %d and %d", v1, again)
	}
	p.Ask(write("reject", v1), "rejected refused") // and so keeps the version

	p.Send(write("p", v1))
	q.Send(write("q", v1))
	won, lost := rig.Next[*wire.Result](p), rig.Next[*wire.Result](q)
	if won.Status != wire.Accepted {
		won, lost = lost, won
	}
	if rig.Describe(won) != "accepted" || rig.Describe(lost) != conflict || *lost.Version != *won.Version || *won.Version == v1 {
		t.Fatalf("two writers got %+v and %+v", won, lost)
	}

	var own uint64
	w.Must(r.Update(w.Ctx, func(tx *receiver.Tx) error {
		own = tx.Bump("doc")
		return nil
	}))
	if current := *p.Ask(write("late", *won.Version), conflict).Version; current != own {
		t.Fatalf("the conflict gave version %d; want the app's own, %d", current, own)
	}
	p.Ask(write("b", own), "accepted")
	w.WantJournal(r, "a", won.ID, "b")
}

// R7
func TestARestoredStoreRepeatsNoVersion(t *testing.T) {
	w := rig.New(t)
	w.Must(w.Receiver().Close())
	restore := w.Backup(w.InboxPath())
	var versions []uint64
	for range 2 {
		r := w.Start()
		op := edited(rig.Op("a", "a", 0, 0), func(op *wire.Op) { op.Resource = "doc" })
		versions = append(versions, *w.Connect(rig.Hello(0, 0)).Ask(op, "accepted").Version)
		w.Must(r.Close())
		restore()
		w.Clock.Advance(time.Second)
	}
	if versions[0] == versions[1] {
		t.Fatalf("both writes got version %d", versions[0])
	}
}
