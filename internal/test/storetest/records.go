package storetest

import (
	"fmt"
	"math"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// This file has the rules for an inbox's records.

func (in inbox) recordIs(key rules.Key, want rules.Record) func(store.InboxTx) {
	return func(tx store.InboxTx) { equal(in.t, fmt.Sprintf("the record for %.20q", key), tx.Record(key), want) }
}

func puttingRecord(key rules.Key, record rules.Record) func(store.InboxTx) {
	return func(tx store.InboxTx) { tx.PutRecord(key, &record) }
}

// scanAll returns what one step of a scan finds in a small inbox.
func (in inbox) scanAll(tx store.InboxTx) map[rules.Key]*rules.Record {
	found := map[rules.Key]*rules.Record{}
	next := tx.ScanRecords(nil, 1000, func(key rules.Key, record *rules.Record) { found[key] = new(*record) })
	if next != nil {
		in.t.Errorf("the scan ended with the cursor %q", next)
	}
	return found
}

func startedRecord() rules.Record {
	return rules.Record{Fingerprint: fingerprint("started"), Age: 1, Starts: 2, CallKey: [16]byte{3, 15: 4}, Failures: 5, FailedAt: 6}
}

func (in inbox) ANewInboxIsEmpty() {
	in.checkStored(func(tx store.InboxTx) {
		equal(in.t, "a record", tx.Record(keyOf("a")), rules.Record{})
		equal(in.t, "the number of records", len(in.scanAll(tx)), 0)
		equal(in.t, "an outbox's marks", tx.Marks("sender", rules.OutboxID{1}), rules.Marks{})
		equal(in.t, "the scan of marks", scanMarks(tx), nil)
		equal(in.t, "a version", tx.Version("resource"), 0)
		equal(in.t, "the presence of a bucket", tx.Bucket("bucket") != nil, false)
	})
}

// Each record replaces the one before, be that larger or smaller.
func (in inbox) ARecordWithAResultComesBackAsItWas() {
	for _, result := range finalAnswers() {
		want := rules.Record{Fingerprint: fingerprint("a"), Age: wire.MaxInt, Result: result}
		in.writeAndCheck(puttingRecord(keyOf("a"), want), in.recordIs(keyOf("a"), want))
	}
}

func (in inbox) ARecordWithoutAResultComesBackAsItWas() {
	for _, want := range []rules.Record{
		startedRecord(),
		{Age: wire.MaxInt, Starts: wire.MaxInt, CallKey: [16]byte(noise(16)), Failures: wire.MaxInt, FailedAt: math.MaxInt64},
		{Failures: 1, FailedAt: -1},
	} {
		in.writeAndCheck(puttingRecord(keyOf("a"), want), in.recordIs(keyOf("a"), want))
	}
}

func (in inbox) ARecordKeepsItsOriginsInOrder() {
	for _, want := range []rules.Record{startedRecord(), acceptedRecord("a", nil)} {
		for i := range 200 {
			want.Answered = append(want.Answered, rules.Origin{Outbox: rules.OutboxID{15: byte(i % 7)}, Stamp: wire.MaxInt - uint64(i)})
		}
		in.writeAndCheck(puttingRecord(keyOf("a"), want), in.recordIs(keyOf("a"), want))

		want.Answered = want.Answered[:1]
		in.writeAndCheck(puttingRecord(keyOf("a"), want), in.recordIs(keyOf("a"), want))
	}
}

func (in inbox) PutRecordLeavesNothingOfTheRecordBefore() {
	for _, want := range []rules.Record{startedRecord(), acceptedRecord("a", noise(10)), startedRecord()} {
		in.writeAndCheck(puttingRecord(keyOf("a"), want), in.recordIs(keyOf("a"), want))
	}
}

func (in inbox) KeysAreComparedByteForByte() {
	keys := []rules.Key{{From: "a", ID: "bc"}, {From: "ab", ID: "c"}, {From: "a", ID: "c"}}
	for _, id := range awkwardIDs() {
		keys = append(keys, keyOf(id))
	}
	recordFor := func(key rules.Key) rules.Record { return acceptedRecord(key.From+"/"+key.ID, nil) }
	in.writeAndCheck(
		func(tx store.InboxTx) {
			for _, key := range keys {
				tx.PutRecord(key, new(recordFor(key)))
			}
		},
		func(tx store.InboxTx) {
			scanned := in.scanAll(tx)
			equal(in.t, "the number of records", len(scanned), len(keys))
			for _, key := range keys {
				in.recordIs(key, recordFor(key))(tx)
				equal(in.t, "the scanned record", scanned[key], new(recordFor(key)))
			}
		})
}

func (in inbox) ARecordSharesNoMemory() {
	for _, size := range contentSizes {
		want := acceptedRecord("a", noise(size))
		spoilAndCheck := func(tx store.InboxTx) {
			got := tx.Record(keyOf("a"))
			clear(got.Result.Body)
			clear(got.Answered)
			in.recordIs(keyOf("a"), want)(tx)
		}
		in.writeAndCheck(puttingRecord(keyOf("a"), acceptedRecord("a", noise(size))), spoilAndCheck)

		var kept rules.Record
		in.read(func(tx store.InboxTx) { kept = tx.Record(keyOf("a")) })
		in.write(puttingRecord(keyOf("a"), acceptedRecord("other", make([]byte, size))))
		in.reopen()
		equal(in.t, "a record that has outlasted its transaction", kept, want)
	}
}

func (in inbox) DeleteRecordRemovesOnlyItsOwn() {
	neighbour := acceptedRecord("neighbour", nil)
	in.write(puttingRecord(keyOf("ab"), neighbour))
	for _, size := range contentSizes {
		in.write(puttingRecord(keyOf("a"), acceptedRecord("a", noise(size))))
		in.writeAndCheck(
			func(tx store.InboxTx) {
				tx.DeleteRecord(keyOf("a"))
				tx.DeleteRecord(keyOf("never there"))
			},
			func(tx store.InboxTx) {
				in.recordIs(keyOf("a"), rules.Record{})(tx)
				in.recordIs(keyOf("ab"), neighbour)(tx)
				equal(in.t, "the number of records", len(in.scanAll(tx)), 1)
			})
	}
}

func (in inbox) OnlyARecordWithANewKeyCountsAsAdded() {
	in.write(puttingRecord(keyOf("old"), startedRecord()))
	in.write(func(tx store.InboxTx) {
		addRecord(tx, "old", nil)
		addRecord(tx, "new", nil)
		addRecord(tx, "new", nil)
		tx.PutMarks("sender", rules.OutboxID{1}, rules.Marks{Last: 1})
		tx.PutVersion("resource", 1)
		equal(in.t, "Added", tx.Usage().Added, 1)
	})
}

func (in inbox) ScanRecordsGivesAllButTheBodiesAndItsFunctionMayRead() {
	withBody := acceptedRecord("answered", noise(1000))
	withBody.Result.Version = new(uint64(3))
	withoutBody := withBody
	withoutBody.Result.Body = nil
	in.writeAndCheck(
		func(tx store.InboxTx) {
			tx.PutRecord(keyOf("answered"), &withBody)
			tx.PutRecord(keyOf("started"), new(startedRecord()))
			tx.PutMarks("sender", rules.OutboxID{1}, rules.Marks{Last: 9})
		},
		func(tx store.InboxTx) {
			scanned := map[string]rules.Record{}
			tx.ScanRecords(nil, 10, func(key rules.Key, record *rules.Record) {
				in.recordIs(keyOf("answered"), withBody)(tx)
				equal(in.t, "the last stamp", tx.Marks(key.From, rules.OutboxID{1}).Last, 9)
				scanned[key.ID] = *record
			})
			equal(in.t, "the answered record", scanned["answered"], withoutBody)
			equal(in.t, "the started record", scanned["started"], startedRecord())
		})
}
