package rules_test

import (
	"testing"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// oneInEachPlace has 1 Settled, 2 Answered, 3 InFlight, 4 Ready and 5 NotLoaded.
func oneInEachPlace(t *testing.T) *script {
	s := reopened(t, 5)
	s.load(numbered(1, 0), numbered(2, 0), numbered(3, 0))
	s.accepts(2)
	s.store(1)
	s.load(numbered(4, 0))
	return s
}

func TestAWindowKnowsWhereEachOperationIs(t *testing.T) {
	s := oneInEachPlace(t)
	s.places(rules.Settled, rules.Answered, rules.InFlight, rules.Ready, rules.NotLoaded)
	for stamp, inMemory := range map[uint64]bool{1: false, 2: true, 3: true, 4: true, 5: false} {
		_, op := s.Locate(stamp)
		equal(t, "whether Locate returns the operation", op != nil && op.Stamp == stamp, inMemory)
	}
	equal(t, "the head", s.Head().Stamp, 3)
	equal(t, "the number pending", s.PendingCount(), 3)
	equal(t, "the number ready", s.ReadyCount(), 1)
	equal(t, "the pending stamps", s.PendingSpan(), rules.Span{After: 2, Last: 5})
	equal(t, "the stamps on disk", s.NotLoadedSpan(), rules.Span{After: 4, Last: 5})
}

func TestS2DisconnectingReturnsOnlyWhatWasInFlight(t *testing.T) {
	s := oneInEachPlace(t)
	s.Disconnect()
	s.places(rules.Settled, rules.Answered, rules.Ready, rules.Ready, rules.NotLoaded)
}

func TestWorkIsUnsentUntilItIsInFlightAndPendingUntilItIsAnswered(t *testing.T) {
	s := reopened(t, 1)
	equal(t, "unsent when NotLoaded", s.HasUnsent(), true)
	s.load(numbered(1, 0))
	equal(t, "unsent when Ready", s.HasUnsent(), true)
	s.sends("1")
	equal(t, "unsent when InFlight", s.HasUnsent(), false)
	equal(t, "nothing pending when InFlight", s.PendingSpan().IsEmpty(), false)
	s.finishes("1", wire.Accepted)
	equal(t, "nothing pending when Answered", s.PendingSpan().IsEmpty(), true)
}

func TestS8AWindowLoadsOnlyWhatFollowsOnAndFits(t *testing.T) {
	s := reopened(t, 3)
	s.load(numbered(1, 0))
	s.load(numbered(3, 0))
	s.load(numbered(1, 0))
	s.load(numbered(2, wire.MaxPayload), numbered(3, 0))
	s.sends("1 2<1")
	s.places(rules.InFlight, rules.InFlight, rules.NotLoaded)
}

func TestS8ANewOperationWaitsBehindTheBacklog(t *testing.T) {
	s := reopened(t, 1)
	s.enqueue(0)
	s.places(rules.NotLoaded, rules.NotLoaded)
}

func TestS10OnlyStoringAnAnswerFreesItsRoom(t *testing.T) {
	s := newScript(t, 0)
	s.enqueue(rules.WindowBytes-numbered(1, 0).Cost(), 0)
	s.accepts(1)
	s.places(rules.Answered, rules.NotLoaded)
	equal(t, "the room before", s.Room(), 0)
	equal(t, "the memory freed", s.store(1), rules.WindowBytes)
	equal(t, "the room after", s.Room(), rules.WindowBytes)
}

func TestS6TheAppsCommitsMayBeReportedInAnyOrder(t *testing.T) {
	s := newScript(t, 1)
	earlier := rules.Changes{State: s.Stored()}
	s.Confirm(rules.State{Last: 3, EnqueuedCount: 3})
	s.Confirm(rules.State{Last: 2, EnqueuedCount: 2})
	s.Apply(&earlier, s.now)
	s.places(rules.Ready, rules.NotLoaded, rules.NotLoaded)
	equal(t, "the number pending", s.PendingCount(), 3)
}

func TestS13CancellingReachesEveryPendingOperation(t *testing.T) {
	s := oneInEachPlace(t)
	s.cancel(1, 2, 3, 4, 5)
	equal(t, "whether the answered one is cancelled", s.Answered()[0].Cancel, false)
	s.load(numbered(5, 0)) // as it was read before the commit
	s.sends("4<3! 5<4!")
	s.Disconnect()
	s.sends("3! 4<3! 5<4!")
}

func TestS13CancellingInFlightBehindTheHeadTakesANewConnection(t *testing.T) {
	s := newScript(t, 2)
	s.sends("1 2<1")
	s.cancel(2)
	equal(t, "the error", s.planError(), rules.ErrReconnect)
	s.Disconnect()
	s.sends("1 2<1!")
	s.cancel(2)
	s.sends("") // the copy in flight says so already
}

func TestS3ACancelledHeadIsSentWithoutWaiting(t *testing.T) {
	s := newScript(t, 1)
	s.sends("1")
	s.hears("1", wire.Retry)
	s.cancel(1)
	s.sends("1!")
	s.hears("1", wire.Retry)
	s.sends("") // the receiver knew, and still said not now
}

func TestS3AHeadCancelledInFlightIsSentAgainWithoutWaiting(t *testing.T) {
	s := newScript(t, 2)
	s.cancel(1)
	s.sends("1! 2<1")
	s.finishes("1", wire.Rejected)
	s.cancel(2)
	s.hears("2", wire.Retry)
	s.sends("2!")

	s = newScript(t, 1)
	s.sends("1")
	s.cancel(1)
	s.hears("1", wire.Retry)
	s.sends("1!")
}
