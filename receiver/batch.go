package receiver

import (
	"github.com/localhandoff/handoff/internal/deaths"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
)

// A batch is one write transaction on the inbox, which streams and calls of Update share.
type batch struct {
	*store.Transaction[store.InboxTx]
	inbox *inbox

	// These wait for the commit.
	afterCommit   []func()
	endedSuspects []deaths.Key
}

func (in *inbox) beginBatch(transaction *store.Transaction[store.InboxTx]) *batch {
	return &batch{Transaction: transaction, inbox: in}
}

// Flush has nothing to write, since each job writes all of its own.
func (b *batch) Flush() {}

// Apply does what has waited for the commit.
func (b *batch) Apply() {
	for _, key := range b.endedSuspects {
		b.inbox.deaths.Forget(key)
	}
	b.inbox.afterCommit.Post(b.afterCommit...)
}

// Prune removes records that are old and that no sender can still ask for (P3, P4).
func (b *batch) Prune(cursor []byte, limit int, cutoff uint64) (next []byte, removed int) {
	known := map[outboxKey]*rules.Marks{}
	marksOf := func(o outboxKey) *rules.Marks {
		if known[o] == nil {
			known[o] = new(b.Tx.Marks(o.from, o.id))
		}
		return known[o]
	}

	var prunable []rules.Key
	next = b.Tx.ScanRecords(cursor, limit, func(key rules.Key, record *rules.Record) {
		settled := func(id rules.OutboxID) uint64 { return marksOf(outboxKey{key.From, id}).Settled }
		if !record.Prunable(cutoff, settled) {
			return
		}
		prunable = append(prunable, key)
		for _, origin := range record.Answered {
			marksOf(outboxKey{key.From, origin.Outbox}).Prune(origin.Stamp)
		}
	})
	for _, key := range prunable {
		b.Tx.DeleteRecord(key)
	}
	for o, marks := range known {
		if *marks != b.Tx.Marks(o.from, o.id) {
			b.Tx.PutMarks(o.from, o.id, *marks)
		}
	}
	return next, len(prunable)
}
