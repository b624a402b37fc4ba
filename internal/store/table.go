package store

import (
	"bytes"

	"go.etcd.io/bbolt"
)

// A Table is a bbolt bucket, made fast for keys that rise. Keys and values
// that it returns last until the transaction ends.
type Table struct {
	tx     *Tx
	bucket *bbolt.Bucket
	cursor *bbolt.Cursor // seeks anew for each use, since writes invalidate it

	// No key lies strictly between low and high, so a key in that gap is known
	// to be absent without a search. A nil high is the end of the bucket.
	low, high []byte
	rising    int // searches that missed at the end or in the gap, less those that missed elsewhere
}

func (tx *Tx) tableOf(bucket *bbolt.Bucket) Table {
	return Table{tx: tx, bucket: bucket, cursor: bucket.Cursor()}
}

func (t *Table) inGap(key []byte) bool {
	return t.low != nil && bytes.Compare(key, t.low) > 0 && (t.high == nil || bytes.Compare(key, t.high) < 0)
}

// find returns the value at key, which is nil for a nested bucket. If it had to
// search and found nothing, it calls missed with the cursor at the next entry.
func (t *Table) find(key []byte, missed func(key, next, value []byte)) (value []byte, found bool) {
	if t.inGap(key) {
		t.rising++
		return nil, false
	}
	next, value := t.cursor.Seek(key)
	if next != nil && bytes.Equal(next, key) {
		return value, true
	}
	if missed != nil {
		missed(key, next, value)
	}
	if t.low, t.high = append(t.low[:0], key...), next; next == nil {
		t.rising++
	} else {
		t.rising--
	}
	return nil, false
}

// Get returns the value at key, or nil.
func (t *Table) Get(key []byte) []byte {
	value, _ := t.find(key, nil)
	return value
}

// Put sets the value at key. It keeps value, which must not be nil, until the
// transaction ends.
func (t *Table) Put(key, value []byte) error {
	if err := t.bucket.Put(key, value); err != nil {
		return err
	}
	t.wrote(key, len(value))
	return nil
}

func (t *Table) wrote(key []byte, size int) {
	if t.inGap(key) {
		t.low = append(t.low[:0], key...)
	}
	if t.bucket.FillPercent = bbolt.DefaultFillPercent; t.rising > 0 {
		t.bucket.FillPercent = 1
	}
	t.tx.Changed()
	t.tx.Charge(len(key) + size)
}

// Delete removes key, if it is there.
func (t *Table) Delete(key []byte) error {
	if err := t.bucket.Delete(key); err != nil {
		return err
	}
	t.tx.Changed()
	return nil
}

// Seek returns the first entry at or after key, passing over nested buckets.
func (t *Table) Seek(key []byte) (found, value []byte) {
	found, value = t.cursor.Seek(key)
	for found != nil && value == nil {
		found, value = t.cursor.Next()
	}
	return found, value
}

// Sequence returns the bucket's counter.
func (t *Table) Sequence() uint64 { return t.bucket.Sequence() }

// SetSequence sets the bucket's counter.
func (t *Table) SetSequence(n uint64) error {
	t.tx.Changed()
	return t.bucket.SetSequence(n)
}
