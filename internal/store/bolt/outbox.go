package bolt

import (
	"bytes"
	"context"
	"encoding/binary"
	"iter"
	"slices"
	"strings"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
)

const (
	queueTable   = firstOwnTable + iota // unsettled operations; see queue.go
	heldTable                           // by stamp: settled operations of which the app has not been told
	cancelTable                         // by stamp: requests to cancel
	outboxTables                        // their number, with those of every store
)

// OpenOutbox opens the store of what one app sends to another, and creates it if need be.
func OpenOutbox(ctx context.Context, options Options, from, to string) (store.Database[store.OutboxTx], error) {
	layout := newLayout("outbox:"+from+":"+to, "queue", "held", "cancels")
	layout.fill = func(t *tx) { outboxTx{t}.PutState(store.NewState()) }
	d, err := open(ctx, options, layout)
	if err != nil {
		return nil, err
	}
	return typed[store.OutboxTx]{d, func(t *tx) store.OutboxTx { return outboxTx{t} }}, nil
}

// An outboxTx is a [store.OutboxTx].
type outboxTx struct{ *tx }

func stampKey(stamp uint64) []byte { return binary.BigEndian.AppendUint64(nil, stamp) }

var stateKey = []byte("state")

func (t outboxTx) State() rules.State {
	f := t.rows(metaTable).need(stateKey)
	s := rules.State{
		Identity:        rules.OutboxID(f.fixed(16)),
		Last:            f.uint(),
		Settled:         f.uint(),
		Floor:           f.uint(),
		Dropped:         f.uint(),
		Lost:            f.uint(),
		EnqueuedCount:   f.uint(),
		SettledCount:    f.uint(),
		Bytes:           f.uint(),
		Refused:         f.uint(),
		LostUntold:      f.bool(),
		ExpectsOnResult: f.bool(),
	}
	if f.more() {
		s.HeldForOnResult = rules.Tally{Count: f.uint(), Bytes: f.uint()}
	}
	return s
}

func (t outboxTx) PutState(s rules.State) {
	row := append(t.buffer(128), s.Identity[:]...)
	row = appendUints(row, s.Last, s.Settled, s.Floor, s.Dropped, s.Lost)
	row = appendUints(row, s.EnqueuedCount, s.SettledCount, s.Bytes, s.Refused)
	row = appendBool(row, s.LostUntold)
	row = appendBool(row, s.ExpectsOnResult)
	if s.HeldForOnResult.Count > 0 {
		row = appendUints(row, s.HeldForOnResult.Count, s.HeldForOnResult.Bytes)
	}
	t.rows(metaTable).put(stateKey, row)
}

func (t outboxTx) entryKey(id string) []byte { return append(t.buffer(len(id)), id...) }

func (t outboxTx) Find(id string) (entry rules.Entry, found bool) {
	row := t.ledger().get(t.entryKey(id))
	if row == nil {
		return entry, false
	}
	entry = readEntry(id, row)
	if entry.Result != nil {
		entry.Result.Body = cloneOrNil(entry.Result.Body)
	}
	return entry, true
}

// need returns an entry that must exist.
func (t outboxTx) need(id string) rules.Entry {
	entry, found := t.Find(id)
	if !found {
		abortDamaged("operation %q is not in the ledger", id)
	}
	return entry
}

// readEntry returns a result whose body shares memory with the row.
func readEntry(id string, row []byte) (e rules.Entry) {
	f := fields{row}
	e.Stamp = f.uint()
	e.Fingerprint = rules.Fingerprint(f.fixed(uint64(len(e.Fingerprint))))
	e.Kind = f.text()
	if !f.more() {
		return e
	}
	e.Age = f.uint()
	e.Held = f.bool()
	replayed := f.bool()
	e.Result = new(f.result())
	e.Result.ID = id
	e.Result.Replayed = replayed
	return e
}

func (t outboxTx) putEntry(id string, e *rules.Entry) {
	size := 64 + len(e.Kind)
	if e.Result != nil {
		size += resultSize(e.Result)
	}
	row := appendUints(t.buffer(size), e.Stamp)
	row = append(row, e.Fingerprint[:]...)
	row = appendBytes(row, e.Kind)
	if e.Result != nil {
		row = appendUints(row, e.Age)
		row = appendBool(row, e.Held)
		row = appendBool(row, e.Result.Replayed)
		row = appendResult(row, e.Result)
	}
	t.ledger().put(t.entryKey(id), row)
}

func (t outboxTx) ScanEntries(cursor []byte, limit int, fn func(string, *rules.Entry)) (next []byte) {
	return t.ledger().scan(cursor, limit, func(key, row []byte) {
		id := string(key)
		entry := readEntry(id, row)
		if entry.Result != nil {
			entry.Result.Body = nil
		}
		fn(id, &entry)
	})
}

func (t outboxTx) DeleteEntry(id string) {
	if entry, _ := t.Find(id); entry.Held {
		t.rows(heldTable).delete(stampKey(entry.Stamp))
	}
	t.ledger().delete(t.entryKey(id))
}

func (t outboxTx) Append(ops []*rules.Operation) {
	t.queue.appended = append(t.queue.appended, ops...)
	if len(ops) > 1 {
		// Inserting takes quadratic time unless a transaction's keys come in order.
		ops = slices.Clone(ops)
		slices.SortFunc(ops, func(a, b *rules.Operation) int { return strings.Compare(a.ID, b.ID) })
	}
	for _, op := range ops {
		t.putEntry(op.ID, &rules.Entry{Stamp: op.Stamp, Fingerprint: op.Fingerprint, Kind: op.Kind})
		t.wrote(len(op.Payload))
	}
}

func (t outboxTx) Cancel(stamp uint64) { t.rows(cancelTable).put(stampKey(stamp), nil) }

func (t outboxTx) Settle(op *rules.Operation, age uint64, hold bool) {
	entry := t.need(op.ID)
	entry.Result = op.Result
	entry.Age = age
	entry.Held = hold
	t.putEntry(op.ID, &entry)
	if hold {
		t.rows(heldTable).put(stampKey(op.Stamp), appendOperation(t.buffer(operationSize(op)), op))
	}
	t.queue.settledUpTo = op.Stamp
}

func (t outboxTx) Held(after uint64) iter.Seq[*rules.Operation] {
	return func(yield func(*rules.Operation) bool) {
		for key, row := range t.rows(heldTable).from(stampKey(after + 1)) {
			op := readOperation(binary.BigEndian.Uint64(key), row)
			entry := t.need(op.ID)
			if !entry.Held {
				abortDamaged("the held operation %q has no answer", op.ID)
			}
			op.Result = entry.Result
			if !yield(op) {
				return
			}
		}
	}
}

func (t outboxTx) ReleasePayload(id string) {
	entry := t.need(id)
	entry.Held = false
	t.putEntry(id, &entry)
	t.rows(heldTable).delete(stampKey(entry.Stamp))
}

// dropNotePrefix starts the keys of the notes, which are rows of the meta table.
var dropNotePrefix = []byte("file:")

func dropNoteKey(last uint64) []byte { return slices.Concat(dropNotePrefix, stampKey(last)) }

func (t outboxTx) DropNotes() (notes []rules.DropNote) {
	for key, row := range t.rows(metaTable).withPrefix(dropNotePrefix) {
		last := binary.BigEndian.Uint64(bytes.TrimPrefix(key, dropNotePrefix))
		f := fields{row}
		notes = append(notes, rules.DropNote{After: f.uint(), Last: last, Size: int64(f.uint()), Cut: f.bool(), Name: f.text()})
	}
	return notes
}

func (t outboxTx) PutDropNote(note rules.DropNote) {
	row := appendUints(nil, note.After, uint64(note.Size))
	row = appendBool(row, note.Cut)
	t.rows(metaTable).put(dropNoteKey(note.Last), appendBytes(row, note.Name))
}

func (t outboxTx) DeleteDropNotes(span rules.Span) {
	var keys [][]byte
	end := dropNoteKey(span.Last)
	for key := range t.rows(metaTable).from(dropNoteKey(span.After + 1)) {
		if bytes.Compare(key, end) > 0 {
			break
		}
		keys = append(keys, bytes.Clone(key))
	}
	t.rows(metaTable).deleteAll(keys)
}
