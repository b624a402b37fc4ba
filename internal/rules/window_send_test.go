package rules_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

func TestS8EachConnectionStartsAtTheHead(t *testing.T) {
	s := newScript(t, 3)
	s.sends("1 2<1 3<2")
	s.sends("")
	s.finishes("1", wire.Rejected)
	s.Disconnect()
	s.sends("2 3<2")
	s.hears("2", wire.Retry)
	s.Disconnect()
	s.sends("2 3<2")
	s.finishes("2", wire.Mismatch)
	s.finishes("3", wire.Forgotten)
}

func TestS9V2ANonFinalAnswerHasTheHeadSentAloneAfterAWait(t *testing.T) {
	for _, status := range []wire.Status{wire.Retry, wire.Blocked, wire.InProgress, wire.Unknown, "from-the-future"} {
		t.Run(string(status), func(t *testing.T) {
			s := newScript(t, 3)
			s.sends("1 2<1 3<2")
			s.hears("1", status)
			s.hears("2", wire.Accepted)
			s.pass(time.Second)
			s.sends("") // an answer is still to come
			s.hears("3", wire.Accepted)
			s.sends("1")

			s.hears("1", status)
			equal(t, "why it is put off", s.PutOff().Status, status)
			equal(t, "when to ask again", s.plan().AskAt, s.now.Add(500*time.Millisecond))
			s.pass(499 * time.Millisecond)
			s.sends("")
			s.pass(time.Millisecond)
			s.sends("1")
			s.sends("")

			s.finishes("1", wire.Accepted)
			equal(t, "why it is put off, once it is finished", s.PutOff(), nil)
			s.sends("2 3<2")
		})
	}
}

func TestS9AfterAWaitTheNumberInFlightGrowsWithEachAnswer(t *testing.T) {
	s := newScript(t, 1)
	s.sends("1")
	s.hears("1", wire.Retry)
	s.enqueue(make([]int, 100)...)
	s.pass(time.Second)
	s.accepts(1)
	equal(t, "the number sent after the head", len(s.plan().Ops), 64)
	s.finishes("2", wire.Accepted)
	s.sends("66<65 67<66")
}

func TestOneWriteEndsWithItsFirstLargeOperation(t *testing.T) {
	s := newScript(t, 0)
	s.enqueue(0, 1<<20, 0)
	s.sends("1 2<1")
	s.sends("3<2")
}

func TestM7AnAnswerOutOfTurnIsRefused(t *testing.T) {
	s := newScript(t, 2)
	for _, id := range []string{"1", "2", "9"} { // the first comes before anything was sent
		op, err := s.Take(&wire.Result{ID: id, Status: wire.Accepted}, s.now)
		equal(t, "the operation finished by "+id, op, nil)
		equal(t, "the error for "+id, codeOf(err), wire.BadMessage)
		s.Disconnect()
		s.sends("1 2<1")
	}
}

func TestS11SettleGoesWithOperationsOrOnceAllIsStored(t *testing.T) {
	s := newScript(t, 2)
	s.accepts(1)
	s.store(1)
	equal(t, "with nothing to send and an answer due", s.plan().Settled, 0)
	s.finishes("2", wire.Accepted)
	s.enqueue(0)
	equal(t, "with an operation to send and an answer not stored", s.plan().Settled, 1)
	s.finishes("3", wire.Accepted)
	s.store(2)
	equal(t, "with all stored", s.plan().Settled, 3)
}

func TestS2AConnectionIsGivenUpAfter30SecondsWithoutAnAnswer(t *testing.T) {
	s := newScript(t, 0)
	equal(t, "when to ask again while idle", s.plan().AskAt, time.Time{})
	s.pass(time.Hour) // idle time does not count
	s.enqueue(0, 0)
	equal(t, "when to ask again", s.plan().AskAt, s.now.Add(30*time.Second))

	s.pass(20 * time.Second)
	s.hears("1", wire.Retry) // any answer starts the time over, and one to be discarded is still due
	s.pass(30*time.Second - 1)
	s.sends("")
	s.pass(1)
	equal(t, "the error", codeOf(s.planError()), wire.Timeout)
}

func TestS2AReceiverThatIsStillReadingIsNotGivenUp(t *testing.T) {
	s := newScript(t, 0)
	s.enqueue(1<<20, 0)
	s.sends("1")
	s.pass(time.Minute)
	s.sends("2<1")
}

func TestABacklogIsLoadedInWholeLoadsWhileThereIsWorkInHand(t *testing.T) {
	for _, c := range []struct {
		name     string
		stamps   uint64
		room     int
		answered int
		want     bool
	}{
		{"nothing is on disk", 1, rules.LoadBytes, 0, false},
		{"room for a load", 2, rules.LoadBytes, 0, true},
		{"less room", 2, rules.LoadBytes - 1, 0, false},
		{"less room, and no pending operation in memory", 2, 1, 1, true},
		{"no room", 2, 0, 1, false},
	} {
		s := reopened(t, c.stamps)
		s.load(numbered(1, rules.WindowBytes-c.room-numbered(1, 0).Cost()))
		s.accepts(c.answered)
		equal(t, c.name, s.plan().Load, c.want)
	}
}

func TestS1AStandInIsRejectedOrElseItsOutcomeIsNotKnown(t *testing.T) {
	for answer, want := range map[wire.Status]wire.Status{
		wire.Rejected:  wire.Rejected,
		wire.Accepted:  wire.Forgotten,
		wire.Mismatch:  wire.Forgotten,
		wire.Forgotten: wire.Forgotten,
	} {
		s := reopened(t, 1)
		s.load(&rules.Operation{ID: "1", Stamp: 1, Cancel: true, StandIn: true})
		s.sends("1!")
		result := s.take(wire.Result{ID: "1", Status: answer}).Result
		equal(t, "the status after "+string(answer), result.Status, want)
		equal(t, "the code after "+string(answer), result.Code, handoff.CodeDamaged)
	}
}

func TestS3AHintIsFollowedWithinReason(t *testing.T) {
	var backoff wait.Backoff
	for hint, want := range map[uint64]time.Duration{1: 10 * time.Millisecond, 2500: 2500 * time.Millisecond, math.MaxUint64: time.Minute} {
		equal(t, fmt.Sprint("the wait for a hint of ", hint), rules.RetryWait(&wire.Result{Wait: hint}, &backoff), want)
	}
	first := rules.RetryWait(&wire.Result{}, &backoff)
	second := rules.RetryWait(&wire.Result{}, &backoff)
	if second <= first {
		t.Errorf("with no hint the waits do not grow: %v, then %v", first, second)
	}
}

func TestS3TheBackOffOutlastsAConnectionButNotAnOperation(t *testing.T) {
	const secondStep = 20 * time.Millisecond // which the first does not reach, whatever its jitter
	s := newScript(t, 0)
	waitAfterRetry := func(id string) time.Duration {
		s.Disconnect()
		s.sends(id)
		s.take(wire.Result{ID: id, Status: wire.Retry})
		return s.plan().AskAt.Sub(s.now)
	}
	s.enqueue(0)
	equal(t, "whether the first wait is long", waitAfterRetry("1") >= secondStep, false)
	equal(t, "whether the second is", waitAfterRetry("1") >= secondStep, true)
	s.pass(time.Second)
	s.accepts(1)
	s.enqueue(0)
	equal(t, "whether the next operation's first is", waitAfterRetry("2") >= secondStep, false)
}

// S13
func TestACancelledHeadIsWithdrawnOnlyIfItsAnswerIsSlow(t *testing.T) {
	s := newScript(t, 1)
	s.sends("1")
	s.cancel(1)
	s.now = s.plan().AskAt.Add(-time.Millisecond)
	s.sends("")
	s.pass(time.Millisecond)
	equal(t, "the error", s.planError(), rules.ErrReconnect)

	s.Disconnect()
	s.sends("1!")
	s.pass(time.Second)
	s.sends("")
}
