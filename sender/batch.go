package sender

import (
	"fmt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
)

// A batch is one write transaction on the outbox, so all in this file but Apply runs
// under the write lock. It changes nothing in memory: it gathers [rules.Changes],
// which the tracker gets once they are synced.
type batch struct {
	*store.Transaction[store.OutboxTx]
	outbox *outbox

	state   rules.State // as the jobs have changed it
	written rules.State // as the transaction has it
	changes rules.Changes
}

func (o *outbox) beginBatch(transaction *store.Transaction[store.OutboxTx]) *batch {
	if !transaction.Borrowed {
		o.pacer.waitForCallers()
	}
	b := &batch{Transaction: transaction, outbox: o}
	b.readState()
	return b
}

func (b *batch) readState() {
	b.written = b.Tx.State()
	b.state = b.written
}

// Flush writes the state, which the jobs have changed only in memory.
func (b *batch) Flush() {
	// Answers ride on a commit that is being made anyway, unless OnResult must see them.
	if len(b.changes.Added) > 0 && !b.Borrowed && !b.outbox.hasOnResult {
		b.storeAnswers()
	}
	// The app may have enqueued in a commit that was not seen to succeed. If its last
	// sync failed, that is visible but must be synced again before anything is sent.
	unconfirmed := b.state.Last > b.outbox.tracker.stored().Last
	if b.state != b.written || unconfirmed {
		b.Tx.PutState(b.state)
		b.written = b.state
	}
}

// lend runs the app's code, which may enqueue in this transaction and so change its state.
// An error must roll the transaction back.
func (b *batch) lend(run func() error) error {
	b.Flush()
	if err := run(); err != nil {
		return err
	}
	b.readState()
	return nil
}

// Apply gives the synced changes to the tracker.
func (b *batch) Apply() {
	b.changes.State = b.state
	backlogIsGone := b.outbox.tracker.apply(&b.changes)
	if backlogIsGone {
		b.outbox.store.Tidy()
	}
}

// enqueue gives each operation its stamp, which for a repeat is the one that it has
// already. No two have the same ID. It changes nothing if it returns an error.
func (b *batch) enqueue(ops []*rules.Operation) error {
	if b.outbox.closed.Load() {
		return handoff.ErrClosed
	}
	first := len(b.changes.Added)
	added := b.changes.Added
	for _, op := range ops {
		entry, known := b.Tx.Find(op.ID)
		switch {
		case !known:
			added = append(added, op)
		case entry.Fingerprint == op.Fingerprint:
			op.Stamp = entry.Stamp
		default:
			return errMismatch(op)
		}
	}
	fresh := added[first:]
	if len(fresh) == 0 {
		return nil
	}
	if err := b.checkRoom(rules.TallyOf(fresh)); err != nil {
		return err
	}

	for _, op := range fresh {
		b.state.Enqueue(op, b.Now)
	}
	b.Tx.Append(fresh)
	b.changes.Added = added
	if !b.outbox.hasOnResult && b.state.StopExpectingPast(b.outbox.limit) {
		b.outbox.log.Warn("no longer keeping answers for an OnResult that has not come for them", "to", b.outbox.to)
	}
	return nil
}

func errMismatch(op *rules.Operation) error {
	return fmt.Errorf("operation %q: %w", op.ID, handoff.ErrMismatch)
}

func (b *batch) checkRoom(more rules.Tally) error {
	limit := b.outbox.limit
	total := b.state.Unsettled().Plus(more)
	if total.Within(limit) {
		return nil
	}
	// What has been answered takes no room, even if that is not stored yet.
	answered, _ := b.answersToStore()
	total = total.Minus(rules.TallyOf(answered))
	if total.Within(limit) {
		return nil
	}
	return fmt.Errorf("%w: %d operations of %d bytes would wait for %s, and the limits are %d and %d",
		handoff.ErrOutboxFull, total.Count, total.Bytes, b.outbox.to, limit.Count, limit.Bytes)
}

// answersToStore is [tracker.answered], without those that the transaction has stored.
func (b *batch) answersToStore() (ops []*rules.Operation, told map[uint64]string) {
	ops, told = b.outbox.tracker.answered()
	for len(ops) > 0 && ops[0].Stamp <= b.state.Settled {
		ops = ops[1:]
	}
	return ops, told
}

// storeAnswers settles the operations that are Answered. It holds those of which the app
// has yet to be told.
func (b *batch) storeAnswers() {
	ops, toldByWait := b.answersToStore()
	b.releaseTold(toldByWait)
	for _, op := range ops {
		_, told := toldByWait[op.Stamp]
		b.settle(op, told)
	}
}

// storeAnswersForOnResult is [batch.storeAnswers] in a transaction that gives each answer
// to OnResult, so that none is held. It returns the operations.
func (b *batch) storeAnswersForOnResult() []*rules.Operation {
	const told = true
	ops, _ := b.answersToStore() // with an OnResult, Wait tells of none
	for _, op := range ops {
		b.settle(op, told)
	}
	return ops
}

func (b *batch) settle(op *rules.Operation, told bool) {
	hold := b.state.Settle(op, told, b.outbox.hasOnResult)
	b.Tx.Settle(op, b.Age, hold)
}

// releaseTold lets go of the refusals that Wait has returned, given as IDs by stamp.
// Those that are not stored yet will not be held in the first place.
func (b *batch) releaseTold(toldByWait map[uint64]string) {
	for stamp, id := range toldByWait {
		if stamp <= b.state.Settled {
			b.releasePayload(id)
		}
		b.changes.Told = append(b.changes.Told, stamp)
	}
}

// releasePayload lets go of a settled operation's payload, if that is held.
func (b *batch) releasePayload(id string) {
	if entry, _ := b.Tx.Find(id); entry.Held {
		b.state.ReleasePayload(entry.Result)
		b.Tx.ReleasePayload(id)
	}
}

func (b *batch) cancel(stamp uint64) {
	b.Tx.Cancel(stamp)
	b.changes.Cancelled = append(b.changes.Cancelled, stamp)
}

// Prune removes operations that were settled long ago, except those that [rules.Entry.Prunable] keeps for the app.
func (b *batch) Prune(cursor []byte, limit int, cutoff uint64) (next []byte, removed int) {
	var prunable []string
	next = b.Tx.ScanEntries(cursor, limit, func(id string, entry *rules.Entry) {
		if entry.Prunable(cutoff, b.outbox.hasOnResult) {
			prunable = append(prunable, id)
		}
	})
	for _, id := range prunable {
		b.Tx.DeleteEntry(id)
	}
	return next, len(prunable)
}
