package store

import (
	"crypto/rand"
	"iter"

	"github.com/localhandoff/handoff/internal/rules"
)

// An OutboxTx is a transaction on a sender's store. One that appends or settles operations,
// or releases a payload, must also put the [rules.State] that counts them.
type OutboxTx interface {
	Tx

	State() rules.State
	PutState(rules.State)

	// Find returns the ledger's entry for an ID.
	Find(id string) (entry rules.Entry, found bool)
	// ScanEntries calls fn with up to limit entries, without their results' bodies,
	// as [InboxTx.ScanRecords] does.
	ScanEntries(cursor []byte, limit int, fn func(id string, entry *rules.Entry)) (next []byte)
	// DeleteEntry removes a settled operation, with its payload if that is held.
	DeleteEntry(id string)

	// Append adds operations that have new IDs and the next stamps. They must not
	// change until the transaction ends.
	Append(ops []*rules.Operation)
	// Unsettled yields the span's operations that have no stored answer, in order and
	// without their fingerprints. The span ends at the stamp of an operation. One that
	// damage has spoilt is a stand-in. The transaction must not have appended or settled any.
	Unsettled(span rules.Span) iter.Seq[*rules.Operation]
	// Cancel has Unsettled yield an operation with Cancel set.
	Cancel(stamp uint64)

	// Settle stores the result of the oldest unsettled operation. It lets go of the
	// payload, unless that is to be held.
	Settle(op *rules.Operation, age uint64, hold bool)
	// Held yields the held operations with stamps above after, in order and with
	// their results. The loop must not write.
	Held(after uint64) iter.Seq[*rules.Operation]
	// ReleasePayload lets go of a held operation's payload, and keeps its entry.
	ReleasePayload(id string)

	// DropNotes returns the notes in the order of their last stamps.
	DropNotes() []rules.DropNote
	// PutDropNote replaces any note with the same last stamp.
	PutDropNote(rules.DropNote)
	// DeleteDropNotes removes the notes whose last stamps are in the span.
	DeleteDropNotes(span rules.Span)
}

// NewState returns the state with which a [Database] starts a new outbox (S5).
func NewState() (state rules.State) {
	_, _ = rand.Read(state.Identity[:]) // never fails
	return state
}
