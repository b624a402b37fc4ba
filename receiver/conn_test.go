package receiver_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/wire"
)

func wantLastWords(t *testing.T, p *rig.Peer, code string) {
	t.Helper()
	if fault := rig.Next[*wire.Error](p); fault.Code != code {
		t.Fatalf("got %v; want %s", fault, code)
	}
	if m, err := p.Message(); err == nil {
		t.Fatalf("got %+v after the error", m)
	}
}

// M2
func TestWelcomeDescribesTheReceiver(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	handleBoltLines(r)
	w.Serve(r)
	hello := rig.Hello(0, 0)
	hello.Versions = []uint64{7, 1}
	got := w.Connect(hello).Welcome
	if got.Version != 1 || got.Name != rig.To || got.Retention != 86400 || !slices.Equal(got.Kinds, []string{boltWrite.Name(), rig.Write.Name()}) {
		t.Fatalf("got %+v", got)
	}
}

// M3, M4, V1
func TestABadGreetingIsRefused(t *testing.T) {
	w := rig.New(t)
	w.Start()
	for code, first := range map[string]wire.Message{
		wire.BadMessage:         &wire.Lookup{ID: "a"},
		wire.WrongReceiver:      &wire.Hello{Versions: []uint64{1}, From: rig.From, To: "someone.else"},
		wire.UnsupportedVersion: &wire.Hello{Versions: []uint64{2}, From: rig.From, To: rig.To},
		wire.TooLarge:           rig.Op("a", strings.Repeat("x", wire.MaxHello), 0, 0),
	} {
		p := w.Dial()
		p.Send(first)
		wantLastWords(t, p, code)
	}
}

// F9, M4, P2
func TestFramesBeforeABadOneAreAnsweredAndNoneAfter(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	var want []string
	for i, c := range []struct {
		outbox byte
		bad    wire.Message
		code   string
	}{
		{1, &wire.Settle{UpTo: 1}, wire.BadSettle},
		{0, &wire.Settle{}, wire.BadMessage},
		{0, rig.Op("stamped", "stamped", 1, 0), wire.BadMessage},
		{0, rig.Hello(0, 0), wire.BadMessage},
		{0, &wire.Result{ID: "a", Status: wire.Accepted}, wire.BadMessage},
	} {
		id := fmt.Sprint(i)
		p := w.Connect(rig.Hello(c.outbox, 0))
		p.Send(rig.Op(id, id, 0, 0), c.bad, rig.Op("after", "after", 0, 0))
		p.Want("accepted")
		wantLastWords(t, p, c.code)
		want = append(want, id)
	}
	w.WantJournal(r, want...)
}

func TestAStalledPeerHoldsUpNobody(t *testing.T) {
	w := rig.New(t)
	w.Start()
	for range 5 { // together they ask for more than the receiver will hold
		w.Must(rig.ErrOf(w.Connect(rig.Hello(0, 0)).Write([]byte{1, 0, 0, 0, 0xa0})))
	}
	w.Dial()
	w.Connect(rig.Hello(0, 0)).Ask(rig.Op("a", "a", 0, 0), "accepted")
}
