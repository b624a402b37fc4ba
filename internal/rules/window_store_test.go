package rules_test

import (
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// soon is how long an answer waits for a commit that would take it along.
const soon = 30 * time.Millisecond

func TestS10AnswersAreStoredSoonAfterTheOldestCame(t *testing.T) {
	s := newScript(t, 2)
	equal(t, "with no answer", s.StoreAt(), time.Time{})
	s.accepts(1)
	s.pass(10 * time.Millisecond)
	s.accepts(1)
	s.enqueue(0)
	equal(t, "after a second answer, and a commit that took neither", s.StoreAt(), noon.Add(soon))
	secondCame := s.now
	s.pass(15 * time.Millisecond)
	s.store(1)
	equal(t, "after a slow commit that took one", s.StoreAt(), secondCame.Add(soon))
	s.store(1)
	equal(t, "with both stored", s.StoreAt(), time.Time{})
}

func TestS10StoreAtOnceLastsUntilNoAnswerIsLeft(t *testing.T) {
	s := newScript(t, 3)
	s.accepts(2)
	s.StoreAtOnce()
	s.store(1)
	equal(t, "with one left", s.StoreAt(), s.now)
	s.store(1)
	s.accepts(1)
	equal(t, "for a later answer", s.StoreAt(), s.now.Add(soon))
}

func TestS10ManyAnswersAreStoredAtOnce(t *testing.T) {
	s := newScript(t, rules.StoreAtCount)
	s.accepts(rules.StoreAtCount - 1)
	equal(t, "one short", s.StoreAt(), s.now.Add(soon))
	s.accepts(1)
	equal(t, "at the count", s.StoreAt(), s.now)
}

func TestS10LargeAnswersAreStoredAtOnceAndThenStopTheReading(t *testing.T) {
	const half = rules.WindowBytes / 2
	s := newScript(t, 4)
	s.plan()
	s.take(wire.Result{ID: "1", Status: wire.Accepted, Body: make([]byte, half-1)})
	equal(t, "a byte short of half the window", s.StoreAt(), s.now.Add(soon))
	s.take(wire.Result{ID: "2", Status: wire.Rejected, Message: "x"})
	equal(t, "at half the window", s.StoreAt(), s.now)

	s.take(wire.Result{ID: "3", Status: wire.Accepted, Body: make([]byte, half-1)})
	equal(t, "too many a byte short of the window", s.TooManyAnswers(), false)
	s.take(wire.Result{ID: "4", Status: wire.Rejected, Message: "x"})
	equal(t, "too many at the window", s.TooManyAnswers(), true)
	s.store(1)
	equal(t, "too many once one is stored", s.TooManyAnswers(), false)
}

func TestS10AnswersThatKeepABacklogOutAreStoredAtOnce(t *testing.T) {
	for _, c := range []struct {
		name     string
		stamps   uint64
		size     int
		answered int
		want     time.Duration
	}{
		{"half of a full window is answered", 5, rules.WindowBytes / 4, 2, 0},
		{"less is answered", 5, rules.WindowBytes / 4, 1, soon},
		{"there is no backlog", 4, rules.WindowBytes / 4, 2, soon},
		{"there is room", 5, 0, 2, soon},
	} {
		s := reopened(t, c.stamps)
		s.load(numbered(1, c.size), numbered(2, c.size), numbered(3, c.size), numbered(4, c.size))
		s.accepts(c.answered)
		equal(t, c.name, s.StoreAt(), s.now.Add(c.want))
	}
}

func TestWhatWasToldWaitsForTheCommitThatReleasesIt(t *testing.T) {
	s := newScript(t, 0)
	s.Tell(1, "a", s.now)
	equal(t, "when to store", s.StoreAt(), s.now.Add(soon))
	snapshot := s.Told()
	s.Tell(2, "b", s.now)
	equal(t, "the earlier snapshot", snapshot, map[uint64]string{1: "a"})

	s.Apply(&rules.Changes{Told: []uint64{1}}, s.now)
	equal(t, "what is left", s.Told(), map[uint64]string{2: "b"})
	equal(t, "when to store that", s.StoreAt(), s.now.Add(soon))

	s.Apply(&rules.Changes{Told: []uint64{2}}, s.now)
	equal(t, "what is left at the end", s.Told(), nil)
	equal(t, "when to store nothing", s.StoreAt(), time.Time{})
}

func TestS4RefusalsCountUntilTheAppIsTold(t *testing.T) {
	s := newScript(t, 4)
	s.plan()
	s.finishes("1", wire.Rejected)
	s.store(1)
	s.finishes("2", wire.Accepted)
	s.finishes("3", wire.Mismatch)
	equal(t, "one held and one not stored", s.RefusedCount(false), 2)
	equal(t, "the same with an OnResult", s.RefusedCount(true), 1)

	s.Tell(1, "1", s.now)
	s.Tell(3, "3", s.now)
	equal(t, "both told", s.RefusedCount(false), 0)

	dismissed := rules.Changes{State: s.Stored()}
	dismissed.State.ReleasePayload(rejected)
	s.Apply(&dismissed, s.now)
	equal(t, "one told and dismissed too", s.RefusedCount(false), 0)
}
