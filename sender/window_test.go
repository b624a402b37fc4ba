package sender

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/wire"
)

// A script drives a window whose operations have their stamps, from 1, as IDs.
type script struct {
	*testing.T
	window
	now time.Time
}

func newScript(t *testing.T, count int) *script {
	s := &script{T: t, now: time.Unix(1e9, 0)}
	for stamp := range uint64(count) {
		s.extend([]*item{numbered(stamp+1, 0)})
	}
	return s
}

func numbered(stamp uint64, size int) *item {
	return &item{Op: wire.Op{ID: fmt.Sprint(stamp), Stamp: stamp, After: stamp - 1, Payload: make([]byte, size)}}
}

// sends checks what goes out now: "2<1!" is operation 2, after 1, cancelled.
func (s *script) sends(want string) {
	s.Helper()
	var got []string
	for _, op := range s.next(nil, 1<<30, s.now) {
		text := op.ID
		if op.After != 0 {
			text += fmt.Sprint("<", op.After)
		}
		if op.Cancel {
			text += "!"
		}
		got = append(got, text)
	}
	if strings.Join(got, " ") != want {
		s.Fatalf("sent %q; want %q", got, want)
	}
}

func (s *script) gets(id string, status wire.Status, finishes bool) {
	s.Helper()
	it, err := s.take(&wire.Result{ID: id, Status: status, Wait: 500}, s.now)
	if err != nil || (it != nil) != finishes || finishes && it.ID != id {
		s.Fatalf("%s for %s gave %v, %v", status, id, it, err)
	}
}

// S8
func TestWindowStartsEachConnectionAtTheHead(t *testing.T) {
	s := newScript(t, 3)
	s.sends("1 2<1 3<2")
	s.sends("")
	s.gets("1", wire.Rejected, true)
	s.reconnect()
	s.sends("2 3<2")
	s.gets("2", wire.Retry, false)
	s.reconnect()
	s.sends("2 3<2")
	s.gets("2", wire.Mismatch, true)
	s.gets("3", wire.Forgotten, true)
}

// S3, S9, V2
func TestWindowDiscardsWaitsAndResendsTheHeadAlone(t *testing.T) {
	for _, status := range []wire.Status{wire.Retry, wire.Blocked, wire.InProgress, wire.Unknown, "from-the-future"} {
		s := newScript(t, 3)
		s.sends("1 2<1 3<2")
		s.gets("1", status, false)
		s.gets("2", wire.Accepted, false)
		s.now = s.now.Add(time.Second)
		s.sends("") // an answer is still in flight
		s.gets("3", wire.Accepted, false)
		s.sends("1")
		s.gets("1", status, false)
		s.now = s.now.Add(499 * time.Millisecond)
		s.sends("")
		s.now = s.now.Add(time.Millisecond)
		s.sends("1")
		s.sends("")
		s.gets("1", wire.Accepted, true)
		s.sends("2 3<2")
	}
}

// M7
func TestWindowRefusesAnAnswerOutOfTurn(t *testing.T) {
	s := newScript(t, 2)
	for _, id := range []string{"1", "2", "9"} { // the first comes before anything was sent
		if it, err := s.take(&wire.Result{ID: id, Status: wire.Accepted}, s.now); it != nil || err == nil {
			t.Fatalf("the answer for %s gave %v, %v", id, it, err)
		}
		s.reconnect()
		s.sends("1 2<1")
	}
}

// S13
func TestWindowSendsACancelledHeadWithoutWaiting(t *testing.T) {
	s := newScript(t, 1)
	s.sends("1")
	s.gets("1", wire.Retry, false)
	s.cancel(1)
	s.sends("1!")
	s.gets("1", wire.Retry, false)
	s.sends("") // the receiver knew, and still said not now

	s = newScript(t, 1)
	s.sends("1")
	s.cancel(1)
	s.gets("1", wire.Retry, false)
	s.sends("1!")
}

func TestWindowTakesOnlyWhatFollowsOnAndFits(t *testing.T) {
	s := newScript(t, 1)
	s.extend([]*item{numbered(3, 0)})
	s.extend([]*item{numbered(1, 0)})
	s.extend([]*item{numbered(2, wire.MaxPayload), numbered(3, 0)})
	s.sends("1 2<1")
}
