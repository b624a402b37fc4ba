package receiver_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/wire"
)

// visit starts the receiver, runs fn with a connection, and closes it again.
func visit(w *rig.World, hello *wire.Hello, fn func(*rig.Peer)) {
	w.T.Helper()
	r := w.Start()
	fn(w.Connect(hello))
	w.Must(r.Close())
}

// kept reports whether a record outlasts a sweep at today's date.
func kept(w *rig.World, id string) (found bool) {
	w.Must(w.Receiver().Close())
	visit(w, rig.Hello(0, 0), func(p *rig.Peer) { found = p.AskUntil(&wire.Lookup{ID: id}).Status != wire.Unknown })
	return found
}

// R3, P3, P4
func TestACopyThatComesAfterPruningIsForgotten(t *testing.T) {
	w := rig.New(t)
	visit(w, rig.Hello(1, 0), func(p *rig.Peer) {
		p.Ask(rig.Op("a", "a", 1, 0), "accepted")
		p.Send(&wire.Settle{UpTo: 1})
		p.Ask(rig.Op("b", "b", 2, 1), "accepted")
	})
	w.AgeReceiver(3)
	r := w.Start()
	p := w.Connect(rig.Hello(1, 0))
	p.Ask(&wire.Lookup{ID: "a"}, "unknown")
	p.Ask(rig.Op("a", "a", 1, 0), "forgotten")
	p.Ask(rig.Op("b", "b", 2, 1), "accepted replayed")

	// The ID is free for a new operation, whose result the old copy must not get.
	p.Ask(rig.Op("a", "a", 3, 2), "accepted")
	p.Ask(rig.Op("a", "a", 1, 0), "forgotten")
	w.WantJournal(r, "a", "b", "a")
}

// P3, R3
func TestARecordStaysUntilEveryStampThatItListsIsSettled(t *testing.T) {
	w := rig.New(t)
	visit(w, rig.Hello(1, 0), func(p *rig.Peer) {
		p.Ask(rig.Op("a", "a", 1, 0), "accepted")
		p.Ask(rig.Op("b", "b", 2, 1), "accepted")
		w.Connect(rig.Hello(2, 0)).Ask(rig.Op("a", "a", 7, 0), "accepted replayed")
		w.Connect(rig.Hello(3, 0)).Ask(rig.Op("a", "other", 8, 0), "mismatch")
	})
	for _, hello := range []*wire.Hello{rig.Hello(1, 2), rig.Hello(2, 7)} {
		visit(w, hello, func(*rig.Peer) {})
		w.AgeReceiver(3)
		visit(w, rig.Hello(1, 0), func(p *rig.Peer) {
			p.Ask(rig.Op("b", "b", 2, 1), "forgotten")
			p.Ask(rig.Op("a", "a", 1, 0), "accepted replayed") // though its stamp is below pruned
		})
	}
	visit(w, rig.Hello(3, 8), func(*rig.Peer) {})
	w.AgeReceiver(1)
	visit(w, rig.Hello(2, 0), func(p *rig.Peer) { p.Ask(rig.Op("a", "a", 7, 0), "forgotten") })
}

// P6
func TestAWrongClockPrunesNothingEarly(t *testing.T) {
	const retention = 10 * rig.Day
	start := rig.New(t).Clock.Now()
	date := func(year int) time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }
	for _, c := range []struct {
		name  string
		dates []time.Time // one for each start, after nine and a half honest days
		kept  bool
	}{
		{"ten years on", []time.Time{date(2040), date(2040), date(2040)}, true},
		{"to 2300", []time.Time{date(2300), date(2300)}, true},
		{"ten years back", []time.Time{date(2020), date(2021), date(2022), date(2023)}, true},
		{"to 1970", []time.Time{date(1970), start, date(1970), start}, true},
		{"back and forth", []time.Time{date(2040), date(2020), date(2040), date(1970), date(2039), date(2040)}, true},
		{"two new latest dates", []time.Time{date(2040), date(2050)}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := rig.New(t)
			long := func(c *receiver.Config) { c.Retention = retention }
			r := w.Start(long)
			w.Connect(rig.Hello(0, 0)).Ask(rig.Op("old", "old", 0, 0), "accepted")
			w.Connect(rig.Hello(1, 0)).Ask(rig.Op("unsettled", "unsettled", 1, 0), "accepted")
			for range 19 {
				w.Must(r.Close())
				w.Clock.Advance(rig.Day / 2)
				r = w.Receiver(long)
			}
			for i, date := range c.dates {
				w.Must(r.Close())
				w.Clock.Set(date)
				r = w.Start(long)
				w.Connect(rig.Hello(1, 0)).Ask(rig.Op(fmt.Sprint(i), "new", uint64(i+2), uint64(i+1)), "accepted")
			}
			w.Must(r.Close())
			w.Start(long)
			p := w.Connect(rig.Hello(1, 0))
			p.Ask(rig.Op("unsettled", "unsettled", 1, 0), "accepted replayed")
			p.Ask(&wire.Lookup{ID: "old"}, map[bool]string{true: "accepted replayed", false: "unknown"}[c.kept])
		})
	}
}

// P3, P6
func TestAScriptIsProtectedForTheRetentionAndADay(t *testing.T) {
	w := rig.New(t)
	w.AgeReceiver(5) // so that the record is younger than the store
	visit(w, rig.Hello(0, 0), func(p *rig.Peer) { p.Ask(rig.Op("a", "a", 0, 0), "accepted") })
	w.AgeReceiver(1)
	w.Clock.Advance(rig.Day - time.Hour)
	if !kept(w, "a") {
		t.Fatal("the record went early")
	}
	w.Clock.Advance(7 * time.Hour)
	if kept(w, "a") {
		t.Fatal("the record is still there")
	}
}

// The records that must stay sort first, and are more than one step looks at.
func TestARunningReceiverSweepsTheWholeStore(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	p := w.Connect(rig.Hello(1, 0))
	const count, settled = 2500, 1200
	var ops []wire.Message
	for i := range uint64(count) {
		ops = append(ops, rig.Op(fmt.Sprintf("%04d", count-i), "", i+1, i))
	}
	sent := rig.Go(func() error { return wire.Write(p, append(ops, &wire.Settle{UpTo: settled})...) })
	for range count {
		p.Want("accepted")
	}
	w.Must(rig.Receive(w, sent))
	w.Eventually("the last record in the store is pruned", func() bool {
		w.Clock.Advance(rig.Day)
		w.Must(rig.ErrOf(receiver.Apply(w.Ctx, r, rig.Write, "", "a transaction sees the date")))
		return p.AskUntil(ops[0]).Status == wire.Forgotten
	})
	p.Ask(ops[settled-1], "forgotten")
	p.Ask(ops[settled], "accepted replayed")
}

// P5
func TestASettledStampAboveLastIsALoss(t *testing.T) {
	w := rig.New(t)
	visit(w, rig.Hello(1, 0), func(p *rig.Peer) { p.Ask(rig.Op("a", "a", 1, 0), "accepted") })
	visit(w, rig.Hello(1, 1), func(p *rig.Peer) {
		if p.Welcome.Lost != 0 || p.Welcome.Last != 1 {
			t.Fatalf("got %+v with nothing lost", p.Welcome)
		}
	})
	for _, settled := range []uint64{5, 0} {
		visit(w, rig.Hello(1, settled), func(p *rig.Peer) {
			if p.Welcome.Lost != 5 || p.Welcome.Last != 5 {
				t.Fatalf("got %+v; want lost and last at 5", p.Welcome)
			}
			p.Ask(rig.Op("e", "e", 5, 0), "forgotten")
			p.Ask(rig.Op("a", "a", 1, 0), "accepted replayed")
		})
	}
	visit(w, rig.Hello(1, 5), func(p *rig.Peer) { p.Ask(rig.Op("f", "f", 6, 5), "accepted") })
}
