package rules

import (
	"time"

	"github.com/localhandoff/handoff/wire"
)

// State is what an outbox stores about itself. Answers are stored in order, so the
// operations without one are those with stamps above Settled, up to Last.
type State struct {
	Identity OutboxID
	Last     uint64 // the newest stamp
	Settled  uint64 // the newest stamp whose answer is stored
	Floor    uint64 // new stamps are above it; set when a restored outbox finds the receiver ahead
	Dropped  uint64 // the newest stamp that has been put in a drop file

	EnqueuedCount, SettledCount uint64 // counts since the outbox was made
	Bytes                       uint64 // in the payloads of operations with no stored answer
	Refused                     uint64 // held operations that were not accepted

	Lost       uint64 // the highest welcome.lost
	LostUntold bool   // OnLost has yet to hear of that

	// ExpectsOnResult is set once a program with an OnResult has opened the outbox. A later
	// one without, such as a tool, then holds the answers for that callback, except refusals
	// that its own Wait has returned. HeldForOnResult counts the accepted ones among those.
	ExpectsOnResult bool
	HeldForOnResult Tally
}

// Unsettled returns the operations that have no stored answer.
func (s *State) Unsettled() Tally { return Tally{s.EnqueuedCount - s.SettledCount, s.Bytes} }

// Enqueue gives a new operation its stamp (S7, S8).
func (s *State) Enqueue(op *Operation, now time.Time) {
	op.After = s.Last
	op.Stamp = NextStamp(max(s.Last, s.Floor), now)
	s.Last = op.Stamp
	s.EnqueuedCount++
	s.Bytes += uint64(len(op.Payload))
}

// Settle counts the oldest unsettled operation, whose answer is being stored (S10). It reports
// whether the payload must be held. told says whether the app has the answer for good:
// from OnResult, or from Wait if it is a refusal and there is no OnResult.
func (s *State) Settle(op *Operation, told, hasOnResult bool) (hold bool) {
	size := uint64(len(op.Payload))
	s.Settled = op.Stamp
	s.SettledCount++
	s.Bytes -= size
	if s.Settled == s.Last {
		s.Bytes = 0 // the size of what a stand-in replaced is not known
	}
	switch {
	case told:
		return false
	case op.Refused():
		s.Refused++
		return true
	case s.ExpectsOnResult && !hasOnResult:
		s.HeldForOnResult = s.HeldForOnResult.Plus(Tally{1, size})
	}
	return s.ExpectsOnResult
}

// ReleasePayload notes that an operation with this answer is no longer held.
func (s *State) ReleasePayload(answer *wire.Result) {
	if answer.Status != wire.Accepted {
		s.Refused--
	}
}

// ExpectOnResult notes that a program with an OnResult has the outbox.
func (s *State) ExpectOnResult() {
	s.ExpectsOnResult = true
	s.HeldForOnResult = Tally{}
}

// StopExpectingPast is for a program with no OnResult. What it holds for the app counts
// toward the outbox's cap, and past that the app is taken to have given up its OnResult.
// It reports whether that has just happened.
func (s *State) StopExpectingPast(limit Tally) bool {
	if !s.ExpectsOnResult || s.Unsettled().Plus(s.HeldForOnResult).Within(limit) {
		return false
	}
	s.ExpectsOnResult = false
	s.HeldForOnResult = Tally{}
	return true
}

// Hello opens a connection or a drop file (S5, S11).
func (s *State) Hello(from, to string) *wire.Hello {
	identity := s.Identity
	return &wire.Hello{Versions: []uint64{wire.Version}, From: from, To: to, Outbox: identity[:], Settled: s.Settled}
}

// Welcome takes in what the receiver knows of the outbox (S7, S12). It reports a
// loss of which the outbox had not heard.
func (s *State) Welcome(welcome *wire.Welcome) (loss bool) {
	if welcome.Last > s.Last {
		s.Floor = max(s.Floor, welcome.Last)
	}
	if welcome.Lost <= s.Lost {
		return false
	}
	s.Lost = welcome.Lost
	s.LostUntold = true
	return true
}
