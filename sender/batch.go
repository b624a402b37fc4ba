package sender

import (
	"fmt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
)

// A batch is one write transaction on the outbox, so all in this file but Apply runs
// under the write lock. It changes nothing in memory: it gathers a [rules.Commit],
// which the tracker gets once that is synced.
type batch struct {
	*store.Transaction[store.OutboxTx]
	outbox *outbox

	state   rules.State // as the jobs have changed it
	written rules.State // as the transaction has it
	commit  rules.Commit
}

func (o *outbox) newBatch(transaction *store.Transaction[store.OutboxTx]) *batch {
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

// Flush follows the last job.
func (b *batch) Flush() {
	// Answers ride on a commit that is being made anyway, unless OnResult must see them.
	if len(b.commit.Added) > 0 && !b.Borrowed && !b.outbox.hasOnResult {
		b.storeAnswers(false)
	}
	// The app may have enqueued in a commit that was not seen to succeed. If its last
	// sync failed, that is visible but must be synced again before anything is sent.
	unconfirmed := b.state.Last > b.outbox.tracker.stored().Last
	if b.state != b.written || unconfirmed {
		b.Tx.PutState(b.state)
		b.written = b.state
	}
}

// Apply follows the commit.
func (b *batch) Apply() {
	b.commit.State = b.state
	if backlogIsGone := b.outbox.tracker.apply(&b.commit); backlogIsGone {
		b.outbox.store.Tidy()
	}
}

// enqueue gives each operation its stamp, which for a repeat is the one that it has
// already. No two have the same ID. It changes nothing if it returns an error.
func (b *batch) enqueue(ops []*rules.Operation) error {
	if b.outbox.closed.Load() {
		return handoff.ErrClosed
	}
	first := len(b.commit.Added)
	added := b.commit.Added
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
	b.commit.Added = added
	if !b.outbox.hasOnResult && b.state.StopWatchingPast(b.outbox.limit) {
		b.outbox.log.Warn("no longer keeping answers for an OnResult that has not come for them", "to", b.outbox.to)
	}
	return nil
}

func errMismatch(op *rules.Operation) error {
	return fmt.Errorf("operation %q: %w", op.ID, handoff.ErrMismatch)
}

func (b *batch) checkRoom(more rules.Tally) error {
	limit := b.outbox.limit
	total := b.state.Unfinished().Plus(more)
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

// storeAnswers finishes the operations that are Answered, and returns them. It holds
// those of which the app has yet to be told, unless OnResult is about to get them all.
func (b *batch) storeAnswers(forOnResult bool) []*rules.Operation {
	ops, toldByWait := b.answersToStore()
	b.releaseTold(toldByWait)
	for _, op := range ops {
		_, waitHasTold := toldByWait[op.Stamp]
		appKnows := forOnResult || waitHasTold
		hold := b.state.Finish(op, appKnows, b.outbox.hasOnResult)
		b.Tx.Finish(op, b.Age, hold)
	}
	return ops
}

// releaseTold lets go of the refusals that Wait has returned, given as IDs by stamp.
// Those that are not stored yet will not be held in the first place.
func (b *batch) releaseTold(toldByWait map[uint64]string) {
	for stamp, id := range toldByWait {
		if stamp <= b.state.Settled {
			b.release(id)
		}
		b.commit.Released = append(b.commit.Released, stamp)
	}
}

// release lets go of a finished operation's payload, if that is held.
func (b *batch) release(id string) {
	if entry, _ := b.Tx.Find(id); entry.Held {
		b.state.Release(entry.Result)
		b.Tx.Release(id)
	}
}

func (b *batch) cancel(stamp uint64) {
	b.Tx.Cancel(stamp)
	b.commit.Cancelled = append(b.commit.Cancelled, stamp)
}

// Prune removes operations that finished long ago, unless the app has yet to be told of them.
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
