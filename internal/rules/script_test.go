package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

// A script plays the outbox, the receiver and the clock for a window. Its operations
// have the stamps 1, 2, 3 and so on, and those are their IDs too.
type script struct {
	*rules.Window
	t   *testing.T
	now time.Time
}

// newScript starts with so many empty operations Ready.
func newScript(t *testing.T, count int) *script {
	s := &script{Window: rules.NewWindow(rules.State{}), t: t, now: noon}
	s.enqueue(make([]int, count)...)
	return s
}

// reopened starts with so many operations NotLoaded.
func reopened(t *testing.T, count uint64) *script {
	return &script{Window: rules.NewWindow(rules.State{Last: count, EnqueuedCount: count}), t: t, now: noon}
}

func numbered(stamp uint64, size int) *rules.Operation {
	return &rules.Operation{ID: fmt.Sprint(stamp), Stamp: stamp, After: stamp - 1, Payload: make([]byte, size)}
}

func (s *script) pass(d time.Duration) { s.now = s.now.Add(d) }

func (s *script) load(ops ...*rules.Operation) { s.Load(ops) }

// enqueue commits one operation for each payload size.
func (s *script) enqueue(sizes ...int) {
	commit := rules.Changes{State: s.Stored()}
	for _, size := range sizes {
		op := numbered(commit.State.Last+1, size)
		commit.State.Enqueue(op, time.Unix(0, 0)) // with this clock, stamps have no gaps
		commit.Added = append(commit.Added, op)
	}
	s.Apply(&commit, s.now)
}

func (s *script) cancel(stamps ...uint64) {
	s.Apply(&rules.Changes{State: s.Stored(), Cancelled: stamps}, s.now)
}

// store commits so many of the oldest answers, and returns the memory that this frees.
func (s *script) store(count int) int {
	commit := rules.Changes{State: s.Stored()}
	for _, op := range s.Answered()[:count] {
		commit.State.Settle(op, false, false)
	}
	return s.Apply(&commit, s.now)
}

func (s *script) plan() rules.Plan {
	s.t.Helper()
	plan, err := s.Plan(nil, s.now)
	testenv.Must(s.t, err)
	return plan
}

func (s *script) planError() error {
	_, err := s.Plan(nil, s.now)
	return err
}

// sends checks what goes out now: "2<1!" is operation 2, after 1, cancelled.
func (s *script) sends(want string) {
	s.t.Helper()
	var got []string
	for _, op := range s.plan().Ops {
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
		s.t.Fatalf("sent %q; want %q", got, want)
	}
}

// take hands the window an answer, and returns the operation that it finishes, if any.
func (s *script) take(answer wire.Result) *rules.Operation {
	s.t.Helper()
	op, err := s.Take(&answer, s.now)
	testenv.Must(s.t, err)
	return op
}

// finishes gives an answer that must end its operation.
func (s *script) finishes(id string, status wire.Status) {
	s.t.Helper()
	op := s.take(wire.Result{ID: id, Status: status})
	if op == nil || op.ID != id || op.Result.Status != status {
		s.t.Fatalf("%s for %s finished %+v", status, id, op)
	}
}

// hears gives an answer that must end nothing. It asks for a wait of 500 ms.
func (s *script) hears(id string, status wire.Status) {
	s.t.Helper()
	op := s.take(wire.Result{ID: id, Status: status, Wait: 500})
	if op != nil {
		s.t.Fatalf("%s for %s finished %+v", status, id, op)
	}
}

// accepts sends and accepts so many operations.
func (s *script) accepts(count int) {
	s.t.Helper()
	for range count {
		s.plan()
		s.finishes(s.Head().ID, wire.Accepted)
	}
}

// places checks where every operation is, from the oldest.
func (s *script) places(want ...rules.Place) {
	s.t.Helper()
	var got []rules.Place
	for stamp := uint64(1); stamp <= s.Stored().Last; stamp++ {
		place, _ := s.Locate(stamp)
		got = append(got, place)
	}
	equal(s.t, "the places", got, want)
}
