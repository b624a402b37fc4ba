package storetest

import (
	"fmt"
	"math"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// This file has the rules for what an outbox stores about itself: its state and its drop notes.

func (o outbox) stateIs(want rules.State) func(store.OutboxTx) {
	return func(tx store.OutboxTx) { equal(o.t, "the state", tx.State(), want) }
}

func (o outbox) notesAre(want ...rules.DropNote) func(store.OutboxTx) {
	return func(tx store.OutboxTx) { equal(o.t, "the notes", tx.DropNotes(), want) }
}

func puttingNotes(notes ...rules.DropNote) func(store.OutboxTx) {
	return func(tx store.OutboxTx) {
		for _, note := range notes {
			tx.PutDropNote(note)
		}
	}
}

func (o outbox) ANewOutboxIsEmpty() {
	o.checkStored(func(tx store.OutboxTx) {
		equal(o.t, "the presence of an entry", hasEntry(tx, "a"), false)
		next := tx.ScanEntries(nil, 10, func(id string, _ *rules.Entry) { o.t.Errorf("the scan found %q", id) })
		equal(o.t, "whether the scan has ended", next == nil, true)
		o.pendingAre()(tx)
		o.heldAre()(tx)
		o.notesAre()(tx)
	})
}

// S5
func (o outbox) ANewOutboxHasAnIdentityThatItKeeps() {
	var identity rules.OutboxID
	o.read(func(tx store.OutboxTx) { identity = tx.State().Identity })
	if identity == (rules.OutboxID{}) {
		o.t.Error("the identity is zero")
	}
	o.checkStored(o.stateIs(rules.State{Identity: identity}))
}

func (o outbox) AStateComesBackAsItWas() {
	const most = wire.MaxInt
	for _, want := range []rules.State{
		{
			Identity: rules.OutboxID(noise(16)), Last: 1, Settled: 2, Floor: 3, Dropped: 4,
			EnqueuedCount: 5, SettledCount: 6, Bytes: 7, Refused: 8, Lost: 9, LostUntold: true,
			HeldForOnResult: rules.Tally{Count: 10, Bytes: 11},
		},
		{
			Identity: rules.OutboxID{1}, Last: most, Settled: most, Floor: most, Dropped: most,
			EnqueuedCount: most, SettledCount: most, Bytes: most, Refused: most, Lost: most, ExpectsOnResult: true,
			HeldForOnResult: rules.Tally{Count: most, Bytes: most},
		},
		{Identity: rules.OutboxID{1}},
	} {
		o.writeAndCheck(func(tx store.OutboxTx) { tx.PutState(want) }, o.stateIs(want))
	}
}

func noteOf(after, last uint64, size int64) rules.DropNote {
	return rules.DropNote{After: after, Last: last, Name: fmt.Sprint("file ", size), Size: size, Cut: size%2 == 0}
}

func (o outbox) DropNotesComeInTheOrderOfTheirLastStamps() {
	notes := []rules.DropNote{noteOf(0, 9, 1), noteOf(9, 255, 2), noteOf(255, 256, 3), noteOf(wire.MaxInt-1, wire.MaxInt, math.MaxInt64)}
	o.writeAndCheck(puttingNotes(notes[2], notes[0], notes[3], notes[1]), o.notesAre(notes...))
}

func (o outbox) ADropNoteReplacesOneWithTheSameLastStamp() {
	other := noteOf(8, 9, 1)
	o.write(puttingNotes(noteOf(1, 8, 2), other))
	newer := noteOf(5, 8, 3)
	o.writeAndCheck(puttingNotes(newer), o.notesAre(newer, other))
}

func deletingNotes(after, last uint64) func(store.OutboxTx) {
	return func(tx store.OutboxTx) { tx.DeleteDropNotes(rules.Span{After: after, Last: last}) }
}

func (o outbox) DeleteDropNotesRemovesThoseInTheSpanAndNothingElse() {
	pending := o.enqueued("a")
	o.write(func(tx store.OutboxTx) {
		for after := range uint64(500) {
			tx.PutDropNote(noteOf(after, after+1, 1))
		}
	})
	o.writeAndCheck(deletingNotes(1, 499), o.notesAre(noteOf(0, 1, 1), noteOf(499, 500, 1)))
	o.writeAndCheck(deletingNotes(0, wire.MaxInt), o.notesAre())
	o.checkStored(o.pendingAre(pending...))
}

func (o outbox) AnErrorRollsBackTheStateAndTheNotes() {
	note := noteOf(1, 2, 3)
	var before rules.State
	o.write(func(tx store.OutboxTx) {
		tx.PutDropNote(note)
		before = tx.State()
	})
	o.writeAndRollBack(func(tx store.OutboxTx) {
		tx.DeleteDropNotes(note.Span)
		tx.PutState(rules.State{Identity: before.Identity, Floor: 1})
	})
	o.checkStored(o.notesAre(note))
	o.checkStored(o.stateIs(before))
}
