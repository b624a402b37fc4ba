package rules

import (
	"time"

	"github.com/localhandoff/handoff/wire"
)

// An Operation is one of an outbox's, with its content. Its After is the stamp
// before it, whether or not that has its answer.
type Operation struct {
	wire.Op
	Fingerprint Fingerprint  // set only while it is being enqueued
	StandIn     bool         // the content is lost to damage, so this goes out cancelled in its place
	Result      *wire.Result // its final answer
}

// operationOverhead is roughly what an operation takes in memory beyond its payload.
const operationOverhead = 400

// Cost is roughly the memory that the operation takes.
func (op *Operation) Cost() int { return len(op.Payload) + operationOverhead }

// Refused reports whether the operation has a final answer other than accepted.
func (op *Operation) Refused() bool { return op.Result != nil && op.Result.Status != wire.Accepted }

// Outgoing returns the message for the operation, once the stamps up to answered have
// their answers (S8). It then leaves out "after", since a receiver that was restored
// might otherwise wait for that operation for ever.
func (op *Operation) Outgoing(answered uint64) wire.Op {
	message := op.Op
	if message.After <= answered {
		message.After = 0
	}
	return message
}

// An Entry is what an outbox's ledger keeps for an ID. It outlasts the payload.
type Entry struct {
	Stamp       uint64
	Fingerprint Fingerprint
	Kind        string

	Result *wire.Result // nil until the final answer is stored
	Age    uint64       // of the store, in seconds, when that was
	Held   bool         // the payload is kept, because the app has yet to be told the answer
}

// Prunable reports whether the entry finished before the cutoff, and the app need
// not be told of it. An accepted operation is held only for an OnResult.
func (e *Entry) Prunable(cutoff uint64, hasOnResult bool) bool {
	if e.Result == nil || e.Age >= cutoff {
		return false
	}
	return !e.Held || e.Result.Status == wire.Accepted && !hasOnResult
}

// A Tally is a number of operations, and the bytes in their payloads.
type Tally struct{ Count, Bytes uint64 }

// TallyOf adds up operations.
func TallyOf(ops []*Operation) Tally {
	tally := Tally{Count: uint64(len(ops))}
	for _, op := range ops {
		tally.Bytes += uint64(len(op.Payload))
	}
	return tally
}

// Plus returns the sum.
func (t Tally) Plus(other Tally) Tally { return Tally{t.Count + other.Count, t.Bytes + other.Bytes} }

// Minus returns the difference.
func (t Tally) Minus(other Tally) Tally { return Tally{t.Count - other.Count, t.Bytes - other.Bytes} }

// Within reports whether neither number is above the limit's.
func (t Tally) Within(limit Tally) bool { return t.Count <= limit.Count && t.Bytes <= limit.Bytes }

// State is what an outbox stores about itself. Answers are stored in order, so the
// operations without one are those with stamps above Settled, up to Last.
type State struct {
	Identity OutboxID
	Last     uint64 // the newest stamp
	Settled  uint64 // the newest stamp whose answer is stored
	Floor    uint64 // the receiver's last, if that was ever above ours
	Dropped  uint64 // the newest stamp that has been put in a drop file

	Enqueued, Finished uint64 // counts since the outbox was made
	Bytes              uint64 // in the payloads of operations with no stored answer
	Refused            uint64 // held operations that were not accepted

	Lost       uint64 // the highest welcome.lost
	LostUntold bool   // OnLost has yet to hear of that

	// Watched says that the app has an OnResult. A program without one, such as a
	// tool, then holds answers for the app, but for refusals that its Wait has returned.
	// It counts the accepted ones in Unseen.
	Watched bool
	Unseen  Tally
}

// Unfinished returns the operations that have no stored answer.
func (s *State) Unfinished() Tally { return Tally{s.Enqueued - s.Finished, s.Bytes} }

// Enqueue gives a new operation its place (S7, S8).
func (s *State) Enqueue(op *Operation, now time.Time) {
	op.After = s.Last
	op.Stamp = NextStamp(max(s.Last, s.Floor), now)
	s.Last = op.Stamp
	s.Enqueued++
	s.Bytes += uint64(len(op.Payload))
}

// Finish settles the oldest operation, whose answer is being stored (S10). It reports
// whether the payload must be held. told says whether the app has the answer for good:
// from OnResult, or from Wait if it is a refusal and there is no OnResult.
func (s *State) Finish(op *Operation, told, hasOnResult bool) (hold bool) {
	size := uint64(len(op.Payload))
	s.Settled = op.Stamp
	s.Finished++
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
	case s.Watched && !hasOnResult:
		s.Unseen = s.Unseen.Plus(Tally{1, size})
	}
	return s.Watched
}

// Release notes that an operation with this answer is no longer held.
func (s *State) Release(answer *wire.Result) {
	if answer.Status != wire.Accepted {
		s.Refused--
	}
}

// Watch notes that a program with an OnResult has the outbox.
func (s *State) Watch() {
	s.Watched = true
	s.Unseen = Tally{}
}

// StopWatchingPast is for a program with no OnResult. What it holds for the app counts
// toward the outbox's cap, and past that the app is taken to have given up its OnResult.
// It reports whether that has just happened.
func (s *State) StopWatchingPast(limit Tally) bool {
	if !s.Watched || s.Unfinished().Plus(s.Unseen).Within(limit) {
		return false
	}
	s.Watched = false
	s.Unseen = Tally{}
	return true
}
