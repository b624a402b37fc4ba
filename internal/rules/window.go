package rules

import (
	"cmp"
	"slices"
	"time"
)

const (
	// WindowBytes bounds the operations in memory, from when they are loaded until
	// their answers are stored. One more may be added while there is any room.
	WindowBytes = 8 << 20
	// LoadBytes is how much of a backlog is loaded at a time.
	LoadBytes = 1 << 20
)

// A Place is where an operation is. Operations move from one place to the next in
// the order of their stamps, so each place holds one run of stamps:
//
//	               Load         Plan            Take            Apply
//	NotLoaded ────────► Ready ───────► InFlight ─────► Answered ─────► Settled
//	                      ▲               │
//	                      └───────────────┘
//	               an answer that is not final, or Disconnect
//
// An operation has no place until the commit that enqueues it is synced. It then enters
// by Apply, at Ready if the window has room and else at NotLoaded, or by Confirm at
// NotLoaded. A copy in a drop file does not change its place. After a restart, all
// that are not Settled are NotLoaded.
//
// One that is Settled is in the ledger until it is pruned. Its payload is held until the
// app has been told the answer, if that is a refusal or the app has an OnResult:
//
//	Settled ─┬─► held ── Wait, OnResult or Dismiss ──► ledger only ──► pruned
//	         └───────────────────────────────────────────┘
//
// A program with no OnResult also prunes held operations that were accepted ([Entry.Prunable]).
type Place int

// The places, from the oldest stamps to the newest. In each of them the operation is
// safe on the disk. Those from Answered to Ready are in memory too.
const (
	Settled   Place = iota // its final answer is stored
	Answered               // its final answer has come, and is not stored yet
	InFlight               // it has been sent on this connection
	Ready                  // it is next to be sent
	NotLoaded              // it waits for room in the window
)

// A Window is a sender's state in memory: the outbox as it was last committed, and
// the operations that are on their way. It is not safe for concurrent use.
//
// This file has its places. window_send.go has what is sent and what the answers
// mean, and window_store.go when they are stored and who has been told of them.
type Window struct {
	stored State

	// ops[:answered] are Answered, the next flight.sent are InFlight, and the rest Ready.
	ops      []*Operation
	answered int
	bytes    int // the cost of ops

	cancelled map[uint64]bool // stamps that were cancelled while NotLoaded

	flight   flight
	unstored unstored
}

// NewWindow starts with all that is pending NotLoaded.
func NewWindow(stored State) *Window {
	return &Window{stored: stored, cancelled: map[uint64]bool{}, unstored: unstored{told: map[uint64]string{}}}
}

// Stored returns the outbox's state, as far as that is known to be synced.
func (w *Window) Stored() State { return w.stored }

// Locate is the one way to look an operation up. It also returns the operation, if
// that is in memory.
func (w *Window) Locate(stamp uint64) (Place, *Operation) {
	if stamp <= w.stored.Settled {
		return Settled, nil
	}
	i, found := slices.BinarySearchFunc(w.ops, stamp, func(op *Operation, stamp uint64) int { return cmp.Compare(op.Stamp, stamp) })
	switch {
	case !found:
		return NotLoaded, nil
	case i < w.answered:
		return Answered, w.ops[i]
	case i < w.answered+w.flight.sent:
		return InFlight, w.ops[i]
	}
	return Ready, w.ops[i]
}

// pending returns the operations in memory that have no final answer.
func (w *Window) pending() []*Operation { return w.ops[w.answered:] }

// Head returns the oldest pending operation, or nil if none is in memory.
func (w *Window) Head() *Operation {
	if len(w.pending()) == 0 {
		return nil
	}
	return w.pending()[0]
}

// PendingCount returns the number of operations with no final answer.
func (w *Window) PendingCount() int { return int(w.stored.Unsettled().Count) - w.answered }

// PendingSpan returns the stamps of the operations with no final answer.
func (w *Window) PendingSpan() Span {
	return Span{After: w.newestOf(w.ops[:w.answered]), Last: w.stored.Last}
}

// NotLoadedSpan returns the stamps of the operations that are NotLoaded.
func (w *Window) NotLoadedSpan() Span { return Span{After: w.newestOf(w.ops), Last: w.stored.Last} }

// newestOf returns the last stamp of a prefix of w.ops.
func (w *Window) newestOf(prefix []*Operation) uint64 {
	if len(prefix) == 0 {
		return w.stored.Settled
	}
	return prefix[len(prefix)-1].Stamp
}

func (w *Window) anyNotLoaded() bool { return w.newestOf(w.ops) < w.stored.Last }

// Room returns the bytes that may still be loaded.
func (w *Window) Room() int { return WindowBytes - w.bytes }

// Load makes operations Ready, as long as they follow on and there is room.
func (w *Window) Load(ops []*Operation) {
	for _, op := range ops {
		if op.After != w.newestOf(w.ops) || w.Room() <= 0 {
			return
		}
		// It may have been read from the disk just before it was cancelled.
		if w.cancelled[op.Stamp] {
			delete(w.cancelled, op.Stamp)
			op.Cancel = true
		}
		w.ops = append(w.ops, op)
		w.bytes += op.Cost()
	}
}

// Changes are what one synced transaction has done to the outbox.
type Changes struct {
	State     State
	Added     []*Operation
	Cancelled []uint64 // stamps
	Told      []uint64 // stamps from [Window.Told] that the transaction has dealt with
}

// Apply brings the window up to date with a commit. Nothing is sent before that (S6).
// It returns the cost of the operations that have left memory.
func (w *Window) Apply(changes *Changes, now time.Time) (freed int) {
	before := w.stored
	w.stored = changes.State
	w.keepNewest(before) // a later commit of the app's may have been reported first

	settled := w.ops[:w.stored.SettledCount-before.SettledCount]
	for _, op := range settled {
		freed += op.Cost()
	}
	w.noteStored(settled, changes.Told, now)
	clear(settled)
	w.ops = w.ops[len(settled):]
	w.answered -= len(settled)
	w.bytes -= freed

	w.Load(changes.Added)
	for _, stamp := range changes.Cancelled {
		w.cancel(stamp)
	}
	return freed
}

// Confirm takes in a synced commit of the app's own, whose operations are then NotLoaded.
// Such commits only enqueue, and may be reported late and in any order.
func (w *Window) Confirm(state State) { w.keepNewest(state) }

// keepNewest merges the two numbers that say how much has been enqueued, which never
// fall. The rest of the state waits for the next Apply.
func (w *Window) keepNewest(other State) {
	w.stored.Last = max(w.stored.Last, other.Last)
	w.stored.EnqueuedCount = max(w.stored.EnqueuedCount, other.EnqueuedCount)
}
