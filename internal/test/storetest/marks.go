package storetest

import (
	"cmp"
	"slices"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// This file has the rules for what an inbox keeps for ever: marks and versions.

type outboxMarks struct {
	Outbox rules.OutboxID
	Marks  rules.Marks
}

// scanMarks returns what ScanMarks finds, in the order of the last stamps.
func scanMarks(tx store.InboxTx) (found []outboxMarks) {
	tx.ScanMarks(func(outbox rules.OutboxID, marks rules.Marks) { found = append(found, outboxMarks{outbox, marks}) })
	slices.SortFunc(found, func(a, b outboxMarks) int { return cmp.Compare(a.Marks.Last, b.Marks.Last) })
	return found
}

func (in inbox) MarksComeBackAsTheyWere() {
	id := rules.OutboxID(noise(16))
	for _, want := range []rules.Marks{
		{Last: 4, Settled: 3, Pruned: 2, Lost: 1},
		{Last: wire.MaxInt, Settled: wire.MaxInt, Pruned: wire.MaxInt, Lost: wire.MaxInt},
	} {
		in.writeAndCheck(
			func(tx store.InboxTx) { tx.PutMarks("sender", id, want) },
			func(tx store.InboxTx) {
				equal(in.t, "the marks", tx.Marks("sender", id), want)
				equal(in.t, "the scan", scanMarks(tx), []outboxMarks{{id, want}})
			})
	}
}

func (in inbox) MarksBelongToOneSendersOutbox() {
	first, second := rules.OutboxID{1}, rules.OutboxID{1, 15: 0xff}
	in.writeAndCheck(
		func(tx store.InboxTx) {
			tx.PutMarks("a", first, rules.Marks{Last: 1})
			tx.PutMarks("a", second, rules.Marks{Last: 2})
			tx.PutMarks("ab", first, rules.Marks{Last: 3})
			addRecord(tx, "a record is no mark", nil)
		},
		func(tx store.InboxTx) {
			equal(in.t, "a's first", tx.Marks("a", first).Last, 1)
			equal(in.t, "a's second", tx.Marks("a", second).Last, 2)
			equal(in.t, "ab's first", tx.Marks("ab", first).Last, 3)
			equal(in.t, "ab's second", tx.Marks("ab", second), rules.Marks{})
			equal(in.t, "the scan", scanMarks(tx), []outboxMarks{
				{first, rules.Marks{Last: 1}},
				{second, rules.Marks{Last: 2}},
				{first, rules.Marks{Last: 3}},
			})
		})
}

func (in inbox) EachResourceHasItsOwnVersion() {
	for _, highest := range []uint64{100, wire.MaxInt} {
		in.writeAndCheck(
			func(tx store.InboxTx) {
				for i, resource := range awkwardIDs() {
					tx.PutVersion(resource, highest-uint64(i))
				}
			},
			func(tx store.InboxTx) {
				for i, resource := range awkwardIDs() {
					equal(in.t, "the version of "+resource, tx.Version(resource), highest-uint64(i))
				}
				equal(in.t, "the version of another", tx.Version("another"), 0)
			})
	}
}

func (in inbox) AnErrorRollsBackMarksVersionsAndDeletes() {
	in.write(func(tx store.InboxTx) { addRecord(tx, "a", nil) })
	in.writeAndRollBack(func(tx store.InboxTx) {
		tx.PutMarks("sender", rules.OutboxID{1}, rules.Marks{Last: 1})
		tx.PutVersion("resource", 1)
		tx.DeleteRecord(keyOf("a"))
	})
	in.checkStored(func(tx store.InboxTx) {
		equal(in.t, "the scan of marks", scanMarks(tx), nil)
		equal(in.t, "the version", tx.Version("resource"), 0)
		equal(in.t, "the presence of the record", hasRecord(tx, "a"), true)
	})
}
