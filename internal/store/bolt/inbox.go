package bolt

import (
	"bytes"
	"context"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
)

const (
	resourceTable = firstOwnTable + iota
	inboxTables   // their number, with those of every store
)

// OpenInbox opens the store of the receiver called name, and creates it if need be.
func OpenInbox(ctx context.Context, options Options, name string) (store.Database[store.InboxTx], error) {
	d, err := open(ctx, options, newLayout("inbox:"+name, "resources"))
	if err != nil {
		return nil, err
	}
	return typed[store.InboxTx]{d, func(t *tx) store.InboxTx { return inboxTx{t} }}, nil
}

// An inboxTx is a [store.InboxTx]. bucket.go has the app's buckets, and savepoint.go savepoints.
type inboxTx struct{ *tx }

func (t inboxTx) recordKey(key rules.Key) []byte {
	return key.AppendTo(t.buffer(len(key.From) + 1 + len(key.ID)))
}

func (t inboxTx) Record(key rules.Key) rules.Record {
	row := t.ledger().get(t.recordKey(key))
	if row == nil {
		return rules.Record{}
	}
	record := readRecord(row)
	record.Result.Body = cloneOrNil(record.Result.Body)
	return record
}

// readRecord returns a result whose body shares memory with the row.
func readRecord(row []byte) (r rules.Record) {
	f := fields{row}
	r.Fingerprint = rules.Fingerprint(f.fixed(uint64(len(r.Fingerprint))))
	r.Age = f.uint()
	for range f.uint() {
		r.Answered = append(r.Answered, rules.Origin{Outbox: rules.OutboxID(f.fixed(16)), Stamp: f.uint()})
	}
	if hasResult := f.bool(); hasResult {
		r.Result = f.result()
		return r
	}
	r.CallKey = [16]byte(f.fixed(16))
	r.Starts = f.uint()
	r.Failures = f.uint()
	r.FailedAt = int64(f.uint())
	return r
}

func (t inboxTx) PutRecord(key rules.Key, r *rules.Record) {
	row := t.buffer(64 + (16+maxUintSize)*len(r.Answered) + resultSize(&r.Result))
	row = append(row, r.Fingerprint[:]...)
	row = appendUints(row, r.Age, uint64(len(r.Answered)))
	for _, origin := range r.Answered {
		row = append(row, origin.Outbox[:]...)
		row = appendUints(row, origin.Stamp)
	}
	row = appendBool(row, r.HasResult())
	if r.HasResult() {
		row = appendResult(row, &r.Result)
	} else {
		row = append(row, r.CallKey[:]...)
		row = appendUints(row, r.Starts, r.Failures, uint64(r.FailedAt))
	}
	t.ledger().put(t.recordKey(key), row)
}

func (t inboxTx) DeleteRecord(key rules.Key) { t.ledger().delete(t.recordKey(key)) }

func (t inboxTx) ScanRecords(cursor []byte, limit int, fn func(rules.Key, *rules.Record)) (next []byte) {
	return t.ledger().scan(cursor, limit, func(key, row []byte) {
		from, id, _ := bytes.Cut(key, []byte{0})
		record := readRecord(row)
		record.Result.Body = nil
		fn(rules.Key{From: string(from), ID: string(id)}, &record)
	})
}

// marksPrefix starts the keys of the marks, which are rows of the meta table.
const marksPrefix = "outbox:"

func marksKey(from string, outbox rules.OutboxID) []byte {
	return append([]byte(marksPrefix+from+":"), outbox[:]...)
}

func (t inboxTx) Marks(from string, outbox rules.OutboxID) rules.Marks {
	row := t.rows(metaTable).get(marksKey(from, outbox))
	if row == nil {
		return rules.Marks{}
	}
	return readMarks(row)
}

func readMarks(row []byte) rules.Marks {
	f := fields{row}
	return rules.Marks{Last: f.uint(), Settled: f.uint(), Pruned: f.uint(), Lost: f.uint()}
}

func (t inboxTx) PutMarks(from string, outbox rules.OutboxID, m rules.Marks) {
	row := appendUints(t.buffer(4*maxUintSize), m.Last, m.Settled, m.Pruned, m.Lost)
	t.rows(metaTable).put(marksKey(from, outbox), row)
}

func (t inboxTx) ScanMarks(fn func(rules.OutboxID, rules.Marks)) {
	for key, row := range t.rows(metaTable).withPrefix([]byte(marksPrefix)) {
		outbox := key[len(key)-len(rules.OutboxID{}):]
		fn(rules.OutboxID(outbox), readMarks(row))
	}
}

func (t inboxTx) Version(resource string) uint64 {
	row := t.rows(resourceTable).get([]byte(resource))
	if row == nil {
		return 0
	}
	return (&fields{row}).uint()
}

func (t inboxTx) PutVersion(resource string, version uint64) {
	old := t.Version(resource)
	t.undo.add(undo{other: func() { t.setVersion(resource, old) }})
	t.setVersion(resource, version)
}

func (t inboxTx) setVersion(resource string, version uint64) {
	if version == 0 {
		t.rows(resourceTable).delete([]byte(resource))
		return
	}
	t.rows(resourceTable).put([]byte(resource), appendUints(nil, version))
}
