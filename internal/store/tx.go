package store

import (
	"sync"
	"time"

	"go.etcd.io/bbolt"
)

// A shared transaction takes no more work once it has reached either limit.
const (
	maxTxBytes = 4 << 20
	maxTxTime  = 20 * time.Millisecond
)

const slabSize = 256 << 10

var slabPool = sync.Pool{New: func() any { return new([]byte) }}

// A Tx is a bbolt transaction and the library's view of it.
type Tx struct {
	Bolt *bbolt.Tx
	// State is for the store's user, to keep what the jobs of one transaction share.
	State any

	store   *Store
	rows    [8]*Rows
	ledger  Packed
	tables  map[string]*Table
	began   time.Time
	now     time.Time
	age     uint64
	bytes   int
	changes int
	flush   []func()
	finally []func(committed bool)

	pooled bool // the store sees the transaction end, so memory can be reused
	slabs  []*[]byte
	free   []byte
}

// Rows returns one of the store's tables.
func (tx *Tx) Rows(id TableID) *Rows {
	if tx.rows[id] == nil {
		bucket := tx.Bolt.Bucket(tx.store.buckets[id])
		if bucket == nil {
			Damage("the bucket %s is missing", tx.store.buckets[id])
		}
		tx.rows[id] = tx.rowsOf(bucket)
	}
	return tx.rows[id]
}

// Ledger returns the store's table that has a row for each operation.
func (tx *Tx) Ledger() *Packed {
	if tx.ledger.rows == nil {
		tx.ledger = Packed{rows: tx.Rows(ledger), meta: tx.Rows(Meta)}
	}
	return &tx.ledger
}

// Table returns one of the app's top-level buckets, or nil if there is none.
func (tx *Tx) Table(name string) *Table {
	table := tx.tables[name]
	if table == nil {
		if bucket := tx.Bolt.Bucket([]byte(name)); bucket != nil {
			if tx.tables == nil {
				tx.tables = map[string]*Table{}
			}
			table = new(tx.tableOf(bucket))
			tx.tables[name] = table
		} else if key, _ := tx.Bolt.Cursor().Seek([]byte(name)); key != nil && string(key) == name {
			Damage("the bucket %q has turned into a value", name)
		}
	}
	return table
}

// CreateTable adds a top-level bucket for the app.
func (tx *Tx) CreateTable(name string) (*Table, error) {
	if _, err := tx.Bolt.CreateBucket([]byte(name)); err != nil {
		return nil, err
	}
	tx.Changed()
	return tx.Table(name), nil
}

// DeleteTable undoes [Tx.CreateTable].
func (tx *Tx) DeleteTable(name string) {
	delete(tx.tables, name)
	must(tx.Bolt.DeleteBucket([]byte(name)))
}

// Borrowed reports whether the app commits the transaction; see [Store.Borrow].
func (tx *Tx) Borrowed() bool { return !tx.pooled }

// Changed notes a write that went straight to [Tx.Bolt]. A transaction that
// changed nothing is not committed.
func (tx *Tx) Changed() { tx.changes++ }

// Changes counts the writes so far.
func (tx *Tx) Changes() int { return tx.changes }

// Undone notes that all writes since Changes returned n have been reversed.
func (tx *Tx) Undone(n int) { tx.changes = n }

// Charge counts bytes that the transaction holds in memory.
func (tx *Tx) Charge(bytes int) { tx.bytes += bytes }

// Full reports whether the transaction should be committed before more is added.
func (tx *Tx) Full() bool {
	return tx.bytes >= maxTxBytes || tx.Elapsed() >= maxTxTime
}

// Elapsed is the time since the transaction began.
func (tx *Tx) Elapsed() time.Duration { return time.Since(tx.began) }

// Now returns the wall clock, read once for each transaction.
func (tx *Tx) Now() time.Time {
	if tx.now.IsZero() {
		tx.now = tx.store.Now()
		tx.age = tx.store.ageAt(tx.now)
	}
	return tx.now
}

// Age returns the store's own clock, in seconds.
func (tx *Tx) Age() uint64 {
	tx.Now()
	return tx.age
}

// Buffer returns an empty slice with room for a row of size bytes. It lasts
// until the transaction ends.
func (tx *Tx) Buffer(size int) []byte {
	if size += checksumSize; !tx.pooled {
		return make([]byte, 0, size)
	}
	if size > len(tx.free) {
		slab := slabPool.Get().(*[]byte)
		if size > len(*slab) {
			*slab = make([]byte, (size/slabSize+1)*slabSize)
		}
		tx.slabs, tx.free = append(tx.slabs, slab), *slab
	}
	buffer := tx.free[:0:size]
	tx.free = tx.free[size:]
	return buffer
}

// OnFlush has fn run after the last job, before the commit.
func (tx *Tx) OnFlush(fn func()) { tx.flush = append(tx.flush, fn) }

// Flush runs the functions given to [Tx.OnFlush] now.
func (tx *Tx) Flush() {
	for _, fn := range tx.flush {
		fn()
	}
	tx.flush = nil
	tx.ledger.flush()
}

// Finally has fn run when the transaction has ended, before its jobs return and
// before the store's next transaction begins.
func (tx *Tx) Finally(fn func(committed bool)) { tx.finally = append(tx.finally, fn) }

func (tx *Tx) finish(committed bool) {
	for _, fn := range tx.finally {
		fn(committed)
	}
	for _, slab := range tx.slabs {
		slabPool.Put(slab)
	}
	tx.finally, tx.slabs, tx.free = nil, nil, nil
}
