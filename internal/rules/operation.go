package rules

import (
	"github.com/localhandoff/handoff/wire"
)

// This file has an outbox's operations, singly and in runs.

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

// Prunable reports whether the entry was settled before the cutoff, and this program
// need not be told of it. So an answer that is held for another program's OnResult
// lasts for the retention period, and a refusal until someone has been told.
func (e *Entry) Prunable(cutoff uint64, hasOnResult bool) bool {
	if e.Result == nil || e.Age >= cutoff {
		return false
	}
	heldInVain := e.Result.Status == wire.Accepted && !hasOnResult
	return !e.Held || heldInVain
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

// A Span is the operations with stamps above After, up to Last.
type Span struct{ After, Last uint64 }

// IsEmpty reports whether the span holds no stamp.
func (s Span) IsEmpty() bool { return s.After >= s.Last }

// Holds reports whether the stamp is in the span.
func (s Span) Holds(stamp uint64) bool { return s.After < stamp && stamp <= s.Last }
