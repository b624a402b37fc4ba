package receiver

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func stays() bool { return false }

// fill returns connections whose places are all taken, a second apart.
func fill(t *testing.T) (*connections, []*place) {
	cs := newConnections(slog.New(slog.DiscardHandler))
	cs.limit = 3
	var places []*place
	for range cs.limit {
		places = append(places, cs.admit(t.Context(), stays))
		time.Sleep(time.Second)
	}
	return cs, places
}

func arrive(t *testing.T, cs *connections) <-chan *place {
	admitted := make(chan *place, 1)
	go func() { admitted <- cs.admit(t.Context(), stays) }()
	time.Sleep(time.Second)
	synctest.Wait()
	return admitted
}

func wantToLeave(t *testing.T, places []*place, index int) {
	t.Helper()
	for i, p := range places {
		if told := len(p.mustLeave) > 0; told != (i == index) {
			t.Fatalf("whether connection %d must leave is %v", i, told)
		}
	}
}

// F10
func TestOnlyTheLongestIdleConnectionLeavesAndOnlyForOneThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cs, places := fill(t)
		places[0].burstBegins()
		places[0].answered(1)
		time.Sleep(time.Hour)
		if cs.admit(t.Context(), func() bool { return true }) != nil {
			t.Fatal("one that has hung up got a place")
		}
		wantToLeave(t, places, -1)

		admitted := arrive(t, cs)
		wantToLeave(t, places, 1)
		if len(admitted) > 0 || places[0].givesWay() {
			t.Fatal("the cap was passed, or a second connection leaves")
		}
		places[1].leave()
		<-admitted
	})
}

// F10
func TestOneBusyConnectionGivesWayAfterItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cs, places := fill(t)
		places[2].leave()
		places[2] = cs.admit(t.Context(), stays)
		for _, p := range places {
			p.burstBegins()
		}
		if places[0].givesWay() {
			t.Fatal("it gives way to nobody")
		}
		admitted := arrive(t, cs)
		wantToLeave(t, places, -1)
		if places[2].givesWay() || !places[1].givesWay() || places[0].givesWay() {
			t.Fatal("it is not just one that gives way, which has had its turn")
		}
		places[1].leave()
		<-admitted
	})
}
