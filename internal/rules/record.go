package rules

import (
	"slices"
	"time"

	"github.com/localhandoff/handoff/wire"
)

// A Key names an operation at the receiver (R15).
type Key struct{ From, ID string }

// AppendTo adds the key to b as bytes, which sort one sender's keys together.
// No name holds a zero byte.
func (k Key) AppendTo(b []byte) []byte {
	b = append(b, k.From...)
	b = append(b, 0)
	return append(b, k.ID...)
}

// An Origin is an operation's place in the outbox that sent it.
type Origin struct {
	Outbox OutboxID
	Stamp  uint64
}

// A Record is what the receiver keeps for a key. The zero Record means none.
type Record struct {
	Fingerprint Fingerprint
	Age         uint64      // of the store, in seconds, at the last result, start or failure
	Answered    []Origin    // the copies that have had a final answer
	Result      wire.Result // without its ID; the Status is empty until there is a result

	// These are kept only until there is a result.
	Starts   uint64   // calls of an external handler that may have had an effect
	CallKey  [16]byte // the idempotency key of those calls
	Failures uint64
	FailedAt int64 // Unix milliseconds
}

// HasResult reports whether a final answer is stored.
func (r *Record) HasResult() bool { return r.Result.Status != "" }

func (r *Record) hasStart() bool { return r.Starts > 0 }

func (r *Record) lists(origin Origin) bool { return slices.Contains(r.Answered, origin) }

func (r *Record) replay() wire.Result {
	result := r.Result
	result.Replayed = true
	return result
}

// Lookup answers a lookup (R16).
func (r *Record) Lookup() wire.Result {
	switch {
	case r.HasResult():
		return r.replay()
	case r.hasStart():
		return wire.Result{Status: wire.InProgress}
	}
	return wire.Result{Status: wire.Unknown}
}

// Prunable reports whether the record is older than the cutoff, and no sender can
// still ask for it (P3). settled gives [Marks.Settled] for one of its sender's outboxes.
func (r *Record) Prunable(cutoff uint64, settled func(OutboxID) uint64) bool {
	if r.Age >= cutoff || r.hasStart() {
		return false
	}
	for _, origin := range r.Answered {
		if origin.Stamp > settled(origin.Outbox) {
			return false
		}
	}
	return true
}

// waitLeft returns how long the handler must still wait after a failure (R10).
// A clock that has jumped either way ends the wait.
func (r *Record) waitLeft(waits []time.Duration, now time.Time) time.Duration {
	// The app may have had more waits when the failures were counted.
	failures := min(r.Failures, uint64(len(waits)))
	if failures == 0 {
		return 0
	}
	passed := now.Sub(time.UnixMilli(r.FailedAt))
	if passed < 0 {
		return 0
	}
	return waits[failures-1] - passed
}
