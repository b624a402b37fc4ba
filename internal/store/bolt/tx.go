package bolt

import (
	"bytes"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/store"
)

// A tx is a bbolt transaction and the store's tables in it. It is a [store.Tx].
type tx struct {
	db     *db
	native *bbolt.Tx
	memory memory

	usage   store.Usage
	changes int // a transaction with none is not committed

	// These are opened at their first use.
	tables  [max(inboxTables, outboxTables)]*rows
	packed  *packed
	buckets map[string]*bucket // the app's

	queue queueChanges // of an outbox
	undo  undoLog      // of an inbox
}

// run calls fn, and then writes what that has left in memory.
func (t *tx) run(fn func(*tx) error) error {
	return t.db.guard(t.native, func() error {
		if err := fn(t); err != nil {
			return err
		}
		t.flush()
		return nil
	})
}

func (t *tx) flush() {
	outboxTx{t}.flushQueue() // an inbox has nothing there
	if t.packed != nil {
		t.packed.flush()
		t.packed = nil
	}
}

func (t *tx) rows(id tableID) *rows {
	if t.tables[id] == nil {
		name := t.db.buckets[id]
		bucket := t.native.Bucket(name)
		if bucket == nil {
			abortDamaged("the bucket %s is missing", name)
		}
		t.tables[id] = t.rowsOf(bucket)
	}
	return t.tables[id]
}

// ledger returns the table that has a row for each operation.
func (t *tx) ledger() *packed {
	if t.packed == nil {
		t.packed = &packed{tx: t, rows: t.rows(ledgerTable), meta: t.rows(metaTable)}
	}
	return t.packed
}

// wrote counts one write.
func (t *tx) wrote(size int) {
	t.changes++
	t.usage.Bytes += size
}

// buffer returns an empty slice with room for a row of size bytes. It lasts until
// the transaction ends.
func (t *tx) buffer(size int) []byte { return t.memory.bytes.take(size + checksumSize) }

func (t *tx) Usage() store.Usage { return t.usage }

// Native also forgets what is known of each table, since the app may change that.
func (t *tx) Native() any {
	t.flush()
	clear(t.tables[:])
	clear(t.buckets)
	t.wrote(0) // there is no telling whether the app does
	return t.native
}

var clockKey = []byte("clock")

func (t *tx) Clock() store.Clock {
	f := t.rows(metaTable).need(clockKey)
	return store.Clock{Age: int64(f.uint()), Latest: int64(f.uint()), Swept: int64(f.uint()), Cursor: cloneOrNil(f.bytes())}
}

func (t *tx) PutClock(c store.Clock) {
	row := appendUints(nil, uint64(c.Age), uint64(c.Latest), uint64(c.Swept))
	row = appendBytes(row, c.Cursor)
	t.rows(metaTable).put(clockKey, row)
}

func cloneOrNil(b []byte) []byte {
	if len(b) == 0 {
		return nil
	}
	return bytes.Clone(b)
}
