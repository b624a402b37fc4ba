package storetest

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// This file has the values that the tests store.

// noise returns bytes that differ from place to place, and are the same for each call.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
}

// contentSizes reach from what a database would keep among other rows to what it would keep apart.
var contentSizes = []int{10, 1000, 100_000}

func fingerprint(of string) rules.Fingerprint { return sha256.Sum256([]byte(of)) }

func longestText(letter string) string { return strings.Repeat(letter, wire.MaxText) }

// awkwardIDs are all different, though a collation or a C string would confuse some.
func awkwardIDs() []string {
	return []string{"a", "A", "a ", "a\x00", "a\x00b", "a:b", "1", "01", "%", "'", "\u00e9", "e\u0301", "\U0010ffff", longestText("z")}
}

// numberedIDs returns IDs in order, which need the same number of digits up to 10,000.
func numberedIDs(count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprintf("id-%04d", i))
	}
	return ids
}

// finalAnswers has each status that can be stored, and each field at its largest and its least.
func finalAnswers() []wire.Result {
	return []wire.Result{
		{Status: wire.Accepted},
		{Status: wire.Accepted, Body: []byte{0xf6}, Version: new(uint64(1))},
		{Status: wire.Accepted, Body: noise(wire.MaxBody), Version: new(uint64(wire.MaxInt))},
		{Status: wire.Rejected, Code: longestText("c"), Message: strings.Repeat("m", wire.MaxMessage), Version: new(uint64(0))},
		{Status: wire.Mismatch},
		{Status: wire.Forgotten, Code: "failed", Message: "no\x00\u00e9"},
	}
}

func keyOf(id string) rules.Key { return rules.Key{From: "sender", ID: id} }

func acceptedRecord(id string, body []byte) rules.Record {
	return rules.Record{
		Fingerprint: fingerprint(id),
		Age:         7,
		Answered:    []rules.Origin{{Outbox: rules.OutboxID{1}, Stamp: 2}},
		Result:      wire.Result{Status: wire.Accepted, Body: body},
	}
}

func addRecord(tx store.InboxTx, id string, body []byte) {
	tx.PutRecord(keyOf(id), new(acceptedRecord(id, body)))
}

func hasRecord(tx store.InboxTx, id string) bool {
	record := tx.Record(keyOf(id))
	return record.HasResult()
}

func newOperation(id string, payload []byte) *rules.Operation {
	return &rules.Operation{ID: id, Kind: "kind", Payload: payload, Fingerprint: fingerprint(id)}
}

func newOperations(ids ...string) (ops []*rules.Operation) {
	for _, id := range ids {
		ops = append(ops, newOperation(id, []byte("payload of "+id)))
	}
	return ops
}

// enqueue gives operations their stamps and appends them, as a sender does.
// The stamps have gaps between them.
func enqueue(tx store.OutboxTx, ops ...*rules.Operation) {
	state := tx.State()
	for _, op := range ops {
		state.Enqueue(op, time.UnixMicro(int64(state.Last)+100))
	}
	tx.Append(ops)
	tx.PutState(state)
}

func addEntry(tx store.OutboxTx, id string, payload []byte) { enqueue(tx, newOperation(id, payload)) }

func hasEntry(tx store.OutboxTx, id string) bool {
	_, found := tx.Find(id)
	return found
}

// finishAge is the store's age when each operation finishes.
const finishAge = 1<<32 + 5

// answered returns an operation as Held would yield it, with that result.
func answered(op *rules.Operation, result wire.Result) *rules.Operation {
	result.ID = op.ID
	return &rules.Operation{Op: op.Op, Result: &result}
}

func allAccepted(ops []*rules.Operation) (finished []*rules.Operation) {
	for _, op := range ops {
		finished = append(finished, answered(op, wire.Result{Status: wire.Accepted, Body: []byte("answer to " + op.ID)}))
	}
	return finished
}

// Whether finish keeps the payloads.
const (
	hold  = true
	letGo = false
)

// finish stores the results of the oldest pending operations, as a sender with an OnResult does.
func finish(tx store.OutboxTx, held bool, ops ...*rules.Operation) {
	state := tx.State()
	state.ExpectOnResult()
	for _, op := range ops {
		tx.Settle(op, finishAge, state.Settle(op, !held, true))
	}
	tx.PutState(state)
}

// release lets go of a held operation, as a sender does.
func release(tx store.OutboxTx, op *rules.Operation) {
	state := tx.State()
	state.ReleasePayload(op.Result)
	tx.ReleasePayload(op.ID)
	tx.PutState(state)
}
