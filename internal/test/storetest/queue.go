package storetest

import (
	"slices"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// This file has the rules for an outbox's pending operations.

// enqueued commits new operations, and returns them with their stamps.
func (o outbox) enqueued(ids ...string) []*rules.Operation {
	ops := newOperations(ids...)
	o.write(func(tx store.OutboxTx) { enqueue(tx, ops...) })
	return ops
}

// asPending returns operations as Unsettled yields them.
func asPending(ops []*rules.Operation) (pending []*rules.Operation) {
	for _, op := range ops {
		pending = append(pending, &rules.Operation{Op: op.Op})
	}
	return pending
}

func allPending(tx store.OutboxTx) []*rules.Operation {
	return slices.Collect(tx.Unsettled(rules.Span{Last: tx.State().Last}))
}

func (o outbox) pendingAre(ops ...*rules.Operation) func(store.OutboxTx) {
	return func(tx store.OutboxTx) { equal(o.t, "pending", allPending(tx), asPending(ops)) }
}

// variedOperations has each field at its largest and its least, and payloads up to that size.
func variedOperations(largestPayload int) []*rules.Operation {
	least := newOperation("least", []byte{0xf6})
	zeros := newOperation("zeros", []byte{0})
	zeros.Resource = "r"
	zeros.IfVersion = new(uint64(0))
	zeros.Deadline = new(uint64(0))
	largest := newOperation(longestText("i"), noise(largestPayload))
	largest.Kind = longestText("k")
	largest.Resource = longestText("r")
	largest.IfVersion = new(uint64(wire.MaxInt))
	largest.Deadline = new(uint64(wire.MaxInt - 1))
	return []*rules.Operation{least, largest, zeros}
}

func (o outbox) APendingOperationComesBackWithAllButItsFingerprint() {
	ops := variedOperations(wire.MaxPayload)
	o.write(func(tx store.OutboxTx) { enqueue(tx, ops...) })
	o.checkStored(o.pendingAre(ops...))
}

func (o outbox) PendingGoesByStampsAndNotByIDs() {
	ops := newOperations("z", "b", "y", "a")
	given := slices.Clone(ops)
	o.write(func(tx store.OutboxTx) {
		enqueue(tx, given[:3]...)
		enqueue(tx, given[3:]...)
	})
	equal(o.t, "the caller's slice", given, ops)
	ops = append(ops, o.enqueued("c")...)
	o.checkStored(o.pendingAre(ops...))
}

func (o outbox) TheHighestStampsKeepTheirOrder() {
	ops := o.enqueued("low")
	high := newOperations("high", "highest")
	o.write(func(tx store.OutboxTx) {
		state := tx.State()
		state.Floor = wire.MaxInt - 2
		tx.PutState(state)
		enqueue(tx, high...)
	})
	equal(o.t, "the highest stamp", high[1].Stamp, wire.MaxInt)
	o.checkStored(o.pendingAre(append(ops, high...)...))
}

func (o outbox) PendingYieldsOnlyItsSpan() {
	ops := slices.Concat(o.enqueued("a", "b", "c"), o.enqueued("d"), o.enqueued("e", "f"))
	o.checkStored(func(tx store.OutboxTx) {
		for first := range ops {
			for last := range ops {
				want := asPending(ops[first:max(first, last+1)])
				// A span may start at an operation, or between two.
				for _, after := range []uint64{ops[first].After, ops[first].Stamp - 1} {
					span := rules.Span{After: after, Last: ops[last].Stamp}
					equal(o.t, "pending", slices.Collect(tx.Unsettled(span)), want)
				}
			}
		}
	})
}

func (o outbox) ALoopOverPendingMayEndEarly() {
	ops := o.enqueued("a", "b", "c")
	o.checkStored(func(tx store.OutboxTx) {
		for op := range tx.Unsettled(rules.Span{Last: ops[2].Stamp}) {
			equal(o.t, "the first ID", op.ID, "a")
			break
		}
		o.pendingAre(ops...)(tx)
	})
}

func (o outbox) AFinishedOperationIsNoLongerPending() {
	ops := slices.Concat(o.enqueued("a", "b", "c"), o.enqueued("d", "e"))
	for i, op := range allAccepted(ops) {
		o.write(func(tx store.OutboxTx) { finish(tx, i%2 == 0, op) })
		o.checkStored(o.pendingAre(ops[i+1:]...))
	}
	o.checkStored(o.pendingAre(o.enqueued("later")...))
}

func (o outbox) OneTransactionMayAppendAndFinish() {
	earlier := o.enqueued("a", "b")
	later := newOperations("c", "d")
	o.write(func(tx store.OutboxTx) {
		enqueue(tx, later[0])
		finish(tx, letGo, allAccepted(earlier)[0])
		enqueue(tx, later[1])
	})
	o.checkStored(o.pendingAre(earlier[1], later[0], later[1]))
}

func (o outbox) CancelMarksOnlyItsOwnOperation() {
	ops := o.enqueued("a", "b", "c")
	for range 2 {
		o.write(func(tx store.OutboxTx) { tx.Cancel(ops[1].Stamp) })
	}
	ops[1].Cancel = true
	o.checkStored(o.pendingAre(ops...))

	o.write(func(tx store.OutboxTx) { finish(tx, letGo, allAccepted(ops)[0]) })
	o.checkStored(o.pendingAre(ops[1:]...))
}

func (o outbox) APendingOperationSharesNoMemory() {
	var want []*rules.Operation
	for i, id := range numberedIDs(len(contentSizes)) {
		op := newOperation(id, noise(contentSizes[i]))
		o.write(func(tx store.OutboxTx) { enqueue(tx, op) })
		want = append(want, &rules.Operation{Op: op.Op})
		want[i].Payload = noise(contentSizes[i])
		clear(op.Payload) // the transaction has ended
	}
	var kept []*rules.Operation
	o.read(func(tx store.OutboxTx) { kept = allPending(tx) })
	o.checkStored(func(tx store.OutboxTx) {
		for _, op := range allPending(tx) {
			clear(op.Payload)
		}
		o.pendingAre(want...)(tx)
	})
	equal(o.t, "operations that have outlasted their transaction", kept, want)
}

func (o outbox) AnErrorRollsBackAppendCancelAndFinish() {
	ops := o.enqueued("a", "b")
	o.writeAndRollBack(func(tx store.OutboxTx) {
		enqueue(tx, newOperations("c")...)
		tx.Cancel(ops[1].Stamp)
		finish(tx, hold, allAccepted(ops)[0])
	})
	ops = append(ops, o.enqueued("d")...)
	o.checkStored(o.pendingAre(ops...))
	o.checkStored(o.heldAre())
	o.checkStored(o.entryIs("a", pendingEntry(ops[0])))
}

func (o outbox) OperationsAppendedThroughNativeKeepTheirPlace() {
	ops := newOperations("before", "inner", "after")
	o.write(func(tx store.OutboxTx) {
		enqueue(tx, ops[0])
		o.noError(o.db.Borrow(tx.Native(), returning(nil, func(inner store.OutboxTx) { enqueue(inner, ops[1]) })))
		enqueue(tx, ops[2])
	})
	o.checkStored(o.pendingAre(ops...))
}
