package storetest

import (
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
			Enqueued: 5, Finished: 6, Bytes: 7, Refused: 8, Lost: 9, LostUntold: true,
			Unseen: rules.Tally{Count: 10, Bytes: 11},
		},
		{
			Identity: rules.OutboxID{1}, Last: most, Settled: most, Floor: most, Dropped: most,
			Enqueued: most, Finished: most, Bytes: most, Refused: most, Lost: most, Watched: true,
			Unseen: rules.Tally{Count: most, Bytes: most},
		},
		{Identity: rules.OutboxID{1}},
	} {
		o.writeAndCheck(func(tx store.OutboxTx) { tx.PutState(want) }, o.stateIs(want))
	}
}

func (o outbox) DropNotesComeInTheOrderOfTheirFirstStamps() {
	notes := []rules.DropNote{
		{First: 2, Last: 9, Size: 1},
		{First: 10, Last: 255, Size: 2},
		{First: 256, Last: 300, Size: 3},
		{First: wire.MaxInt - 1, Last: wire.MaxInt, Size: math.MaxInt64},
	}
	o.writeAndCheck(puttingNotes(notes[2], notes[0], notes[3], notes[1]), o.notesAre(notes...))
}

func (o outbox) ADropNoteReplacesOneWithTheSameFirstStamp() {
	other := rules.DropNote{First: 9, Last: 9, Size: 1}
	o.write(puttingNotes(rules.DropNote{First: 1, Last: 8, Size: 2}, other))
	newer := rules.DropNote{First: 1, Last: 5, Size: 3}
	o.writeAndCheck(puttingNotes(newer), o.notesAre(newer, other))
}

func (o outbox) DeleteDropNotesRemovesThemAllAndNothingElse() {
	pending := o.enqueued("a")
	o.write(func(tx store.OutboxTx) {
		for first := range uint64(500) {
			tx.PutDropNote(rules.DropNote{First: first + 1, Last: first + 1, Size: 1})
		}
	})
	o.writeAndCheck(store.OutboxTx.DeleteDropNotes, o.notesAre())
	o.checkStored(o.pendingAre(pending...))
}

func (o outbox) AnErrorRollsBackTheStateAndTheNotes() {
	note := rules.DropNote{First: 1, Last: 2, Size: 3}
	var before rules.State
	o.write(func(tx store.OutboxTx) {
		tx.PutDropNote(note)
		before = tx.State()
	})
	o.writeAndRollBack(func(tx store.OutboxTx) {
		tx.DeleteDropNotes()
		tx.PutState(rules.State{Identity: before.Identity, Floor: 1})
	})
	o.checkStored(o.notesAre(note))
	o.checkStored(o.stateIs(before))
}
