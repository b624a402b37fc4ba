package receiver

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

const largest = 16 << 20

// A taker is a stream that has asked for room.
type taker struct {
	*account
	reservation
	got bool
}

func startTaking(ctx context.Context, s *account, size int) *taker {
	t := &taker{account: s}
	go func() {
		g, err := s.take(ctx, size-messageOverhead)
		t.reservation, t.got = g, err == nil
	}()
	synctest.Wait()
	return t
}

func (t *taker) hasRoom() bool {
	synctest.Wait()
	return t.got
}

func TestEachPoolServesInOrderAndNoneWaitsForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget()
		leaves, leave := context.WithCancel(t.Context())
		defer leave()
		for range 30 {
			startTaking(t.Context(), b.newAccount(), aheadBytes)
		}
		var holders []*taker
		for range 3 {
			holders = append(holders, startTaking(t.Context(), b.newAccount(), largest))
		}
		if !holders[2].hasRoom() {
			t.Fatal("a large frame waits for smaller ones")
		}
		startTaking(leaves, b.newAccount(), largest)
		earlier := startTaking(t.Context(), b.newAccount(), largest)
		later := startTaking(t.Context(), b.newAccount(), 3<<20)
		if earlier.hasRoom() || later.hasRoom() {
			t.Fatal("a frame got past the limit, or past one that came before it")
		}
		if !startTaking(t.Context(), b.newAccount(), freeBytes).hasRoom() {
			t.Fatal("a small frame waits")
		}
		leave()
		holders[0].leavePool()
		if !earlier.hasRoom() || !later.hasRoom() {
			t.Fatal("room that was given back went unused")
		}
	})
}

func TestReadingAheadIsBoundedAndKeepsNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const streams, frame = 40, 4 << 10
		b := newBudget()
		total := 0
		var last taker
		for range streams {
			last = taker{account: b.newAccount()}
			for last.tryTake(&last.reservation, frame-messageOverhead) {
				total += frame
			}
		}
		if want := aheadPoolBytes + streams*freeBytes; total != want {
			t.Fatalf("they hold %d bytes; want %d", total, want)
		}
		if !startTaking(t.Context(), b.newAccount(), aheadBytes).hasRoom() {
			t.Fatal("a stream that holds nothing waits for those that read ahead")
		}
		next := startTaking(t.Context(), last.account, aheadBytes)
		if next.hasRoom() {
			t.Fatal("a frame that is not its stream's first took room at a pool")
		}
		last.release(&last.reservation)
		if !next.hasRoom() {
			t.Fatal("it still waits, though it is the first now")
		}
	})
}

func TestSmallerExternalPayloadsDoNotStarveALargeOne(t *testing.T) {
	e := externals{running: map[rules.Key]*wire.Op{}}
	now := time.Now()
	medium, large := &wire.Op{Payload: make([]byte, 8<<20)}, &wire.Op{Payload: make([]byte, largest)}
	starts := func(id string, op *wire.Op) bool {
		fits := e.hasRoomFor(rules.Key{ID: id}, op, now)
		if fits {
			e.start(rules.Key{ID: id}, op)
		} else {
			e.claimRoom(rules.Key{ID: id}, op, now)
		}
		return fits
	}
	for _, id := range []string{"a", "b", "c", "d"} {
		starts(id, medium)
	}
	if starts("large", large) || !starts("small", new(wire.Op)) {
		t.Fatal("the large one got past the limit, or the small one waits")
	}
	e.end(rules.Key{ID: "a"}, medium)
	if starts("e", medium) {
		t.Fatal("a later one took the room that the large one waits for")
	}
	e.end(rules.Key{ID: "b"}, medium)
	if !starts("large", large) || starts("gone", large) {
		t.Fatal("the room did not go to the first large one alone")
	}
	e.end(rules.Key{ID: "c"}, medium)
	now = now.Add(claimLasts)
	if !starts("e", medium) {
		t.Fatal("room is still kept for one that has not come back")
	}
}
