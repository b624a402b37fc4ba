package receiver

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func stays() bool { return false }

// fill returns connections whose slots are all taken, a second apart.
func fill(t *testing.T) (*connections, []*slot) {
	cs := newConnections(slog.New(slog.DiscardHandler))
	cs.limit = 3
	var slots []*slot
	for range cs.limit {
		slots = append(slots, cs.admit(t.Context(), stays))
		time.Sleep(time.Second)
	}
	return cs, slots
}

func arrive(t *testing.T, cs *connections) <-chan *slot {
	admitted := make(chan *slot, 1)
	go func() { admitted <- cs.admit(t.Context(), stays) }()
	time.Sleep(time.Second)
	synctest.Wait()
	return admitted
}

func wantToLeave(t *testing.T, slots []*slot, index int) {
	t.Helper()
	for i, p := range slots {
		if told := len(p.mustLeave) > 0; told != (i == index) {
			t.Fatalf("whether connection %d must leave is %v", i, told)
		}
	}
}

// F10
func TestOnlyTheLongestIdleConnectionLeavesAndOnlyForOneThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cs, slots := fill(t)
		slots[0].burstBegins()
		slots[0].answered(1)
		time.Sleep(time.Hour)
		if cs.admit(t.Context(), func() bool { return true }) != nil {
			t.Fatal("one that has hung up got a slot")
		}
		wantToLeave(t, slots, -1)

		admitted := arrive(t, cs)
		wantToLeave(t, slots, 1)
		if len(admitted) > 0 || slots[0].mustYield() {
			t.Fatal("the cap was passed, or a second connection leaves")
		}
		slots[1].leave()
		<-admitted
	})
}

// F10
func TestOneBusyConnectionGivesWayAfterItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cs, slots := fill(t)
		slots[2].leave()
		slots[2] = cs.admit(t.Context(), stays)
		for _, p := range slots {
			p.burstBegins()
		}
		if slots[0].mustYield() {
			t.Fatal("it gives way to nobody")
		}
		admitted := arrive(t, cs)
		wantToLeave(t, slots, -1)
		if slots[2].mustYield() || !slots[1].mustYield() || slots[0].mustYield() {
			t.Fatal("it is not just one that gives way, which has had its turn")
		}
		slots[1].leave()
		<-admitted
	})
}
