package storetest

import (
	"fmt"
	"slices"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// This file has the rules for an outbox's entries, and for the operations that it holds.

// finished commits new operations and then their acceptance, and returns them as Held would.
func (o outbox) finished(held bool, ids ...string) []*rules.Operation {
	ops := allAccepted(o.enqueued(ids...))
	o.write(func(tx store.OutboxTx) { finish(tx, held, ops...) })
	return ops
}

func pendingEntry(op *rules.Operation) rules.Entry {
	return rules.Entry{Stamp: op.Stamp, Fingerprint: fingerprint(op.ID), Kind: op.Kind}
}

func finishedEntry(op *rules.Operation, held bool) rules.Entry {
	entry := pendingEntry(op)
	entry.Result = op.Result
	entry.Age = finishAge
	entry.Held = held
	return entry
}

func (o outbox) entryIs(id string, want rules.Entry) func(store.OutboxTx) {
	return func(tx store.OutboxTx) {
		got, found := tx.Find(id)
		equal(o.t, fmt.Sprintf("the presence of %.20q", id), found, true)
		equal(o.t, fmt.Sprintf("the entry for %.20q", id), got, want)
	}
}

func (o outbox) heldAre(ops ...*rules.Operation) func(store.OutboxTx) {
	return func(tx store.OutboxTx) { equal(o.t, "held", slices.Collect(tx.Held(0)), ops) }
}

func (o outbox) AppendMakesAnEntryForEachIDByteForByte() {
	ops := append(newOperations(awkwardIDs()...), variedOperations(10)...)
	o.writeAndCheck(
		func(tx store.OutboxTx) { enqueue(tx, ops...) },
		func(tx store.OutboxTx) {
			for _, op := range ops {
				o.entryIs(op.ID, pendingEntry(op))(tx)
			}
			equal(o.t, "the presence of another", hasEntry(tx, "another"), false)
		})
}

func (o outbox) FinishStoresTheResultAsItWas() {
	for i, result := range finalAnswers() {
		result.Replayed = i%2 == 0
		op := answered(o.enqueued(fmt.Sprint(i))[0], result)
		o.writeAndCheck(
			func(tx store.OutboxTx) { finish(tx, letGo, op) },
			o.entryIs(op.ID, finishedEntry(op, letGo)))
	}
	o.checkStored(o.heldAre())
}

func (o outbox) AHeldOperationComesBackWithItsContentAndResult() {
	ops := variedOperations(wire.MaxPayload)
	o.write(func(tx store.OutboxTx) { enqueue(tx, ops...) })
	var held []*rules.Operation
	for i, op := range ops {
		held = append(held, answered(op, finalAnswers()[i+1]))
	}
	o.writeAndCheck(
		func(tx store.OutboxTx) { finish(tx, hold, held...) },
		func(tx store.OutboxTx) {
			o.heldAre(held...)(tx)
			for _, op := range held {
				o.entryIs(op.ID, finishedEntry(op, hold))(tx)
			}
		})
}

func (o outbox) HeldYieldsInOrderThoseAboveAStamp() {
	held := o.finished(hold, "z", "a")
	o.finished(letGo, "not held")
	held = append(held, o.finished(hold, "m")...)
	o.enqueued("pending")
	o.checkStored(func(tx store.OutboxTx) {
		for i, op := range held {
			equal(o.t, "held from a stamp on", slices.Collect(tx.Held(op.Stamp-1)), held[i:])
			equal(o.t, "held above a stamp", slices.Collect(tx.Held(op.Stamp)), held[i+1:])
		}
	})
}

func (o outbox) ALoopOverHeldMayEndEarly() {
	held := o.finished(hold, "a", "b")
	o.checkStored(func(tx store.OutboxTx) {
		for op := range tx.Held(0) {
			equal(o.t, "the first ID", op.ID, "a")
			break
		}
		o.heldAre(held...)(tx)
	})
}

func (o outbox) ReleaseLetsGoOfThePayloadAndKeepsTheEntry() {
	held := o.finished(hold, "a", "b", "c")
	o.writeAndCheck(
		func(tx store.OutboxTx) { release(tx, held[1]) },
		func(tx store.OutboxTx) {
			o.heldAre(held[0], held[2])(tx)
			o.entryIs("b", finishedEntry(held[1], letGo))(tx)
		})
}

func (o outbox) DeleteEntryRemovesAnOperationWithItsHeldPayload() {
	o.finished(letGo, "a")
	held := o.finished(hold, "b", "c")
	pending := o.enqueued("d")
	o.writeAndCheck(
		func(tx store.OutboxTx) {
			tx.DeleteEntry("a")
			tx.DeleteEntry("b")
		},
		func(tx store.OutboxTx) {
			equal(o.t, "the presence of a", hasEntry(tx, "a"), false)
			equal(o.t, "the presence of b", hasEntry(tx, "b"), false)
			o.heldAre(held[1])(tx)
			o.pendingAre(pending...)(tx)
		})
}

func (o outbox) ADeletedIDIsNewAgain() {
	o.finished(hold, "a")
	o.write(func(tx store.OutboxTx) { tx.DeleteEntry("a") })
	again := o.enqueued("a")[0]
	o.checkStored(o.entryIs("a", pendingEntry(again)))
	o.checkStored(o.pendingAre(again))
}

func (o outbox) FinishAndReleaseAddNoEntries() {
	ops := allAccepted(o.enqueued("a"))
	o.write(func(tx store.OutboxTx) {
		finish(tx, hold, ops...)
		release(tx, ops[0])
		equal(o.t, "Added", tx.Usage().Added, 0)
	})
}

func (o outbox) EntriesAndHeldOperationsShareNoMemory() {
	var held []*rules.Operation
	for _, size := range contentSizes {
		op := answered(o.enqueued(fmt.Sprint(size))[0], wire.Result{Status: wire.Accepted, Body: noise(size)})
		held = append(held, op)
		o.writeAndCheck(
			func(tx store.OutboxTx) { finish(tx, hold, op) },
			func(tx store.OutboxTx) {
				entry, _ := tx.Find(op.ID)
				clear(entry.Result.Body)
				for got := range tx.Held(0) {
					clear(got.Payload)
					clear(got.Result.Body)
				}
				o.heldAre(held...)(tx)
				found, _ := tx.Find(op.ID)
				equal(o.t, "the body", found.Result.Body, noise(size))
			})
	}
}

func (o outbox) ScanEntriesGivesAllButTheBodiesAndItsFunctionMayRead() {
	held := o.finished(hold, "held")[0]
	pending := o.enqueued("pending")[0]
	withoutBody := answered(held, wire.Result{Status: wire.Accepted})
	o.checkStored(func(tx store.OutboxTx) {
		scanned := map[string]rules.Entry{}
		tx.ScanEntries(nil, 10, func(id string, entry *rules.Entry) {
			o.entryIs("held", finishedEntry(held, hold))(tx)
			scanned[id] = *entry
		})
		equal(o.t, "the held entry", scanned["held"], finishedEntry(withoutBody, hold))
		equal(o.t, "the pending entry", scanned["pending"], pendingEntry(pending))
	})
}

// So much is let go of that any database should find compacting worth it.
func (o outbox) CompactKeepsAllThatIsStillNeeded() {
	held := o.finished(hold, "held")
	var bulk []*rules.Operation
	payload := noise(wire.MaxPayload)
	for _, id := range numberedIDs(5) {
		bulk = append(bulk, newOperation(id, payload))
	}
	o.write(func(tx store.OutboxTx) { enqueue(tx, bulk...) })
	o.write(func(tx store.OutboxTx) { finish(tx, letGo, allAccepted(bulk)...) })
	pending := o.enqueued("pending")
	var before rules.State
	o.read(func(tx store.OutboxTx) { before = tx.State() })

	o.noError(o.db.Compact())
	o.read(o.stateIs(before))
	pending = append(pending, o.enqueued("later")...)
	o.checkStored(func(tx store.OutboxTx) {
		o.heldAre(held...)(tx)
		o.pendingAre(pending...)(tx)
		o.entryIs(bulk[0].ID, finishedEntry(allAccepted(bulk)[0], letGo))(tx)
	})
}
