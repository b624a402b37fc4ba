package bolt

import (
	"bytes"

	"go.etcd.io/bbolt"
)

// A table is a bbolt bucket, made fast for keys that rise. Keys and values that it
// returns last until the transaction ends.
type table struct {
	tx     *tx
	bucket *bbolt.Bucket
	cursor *bbolt.Cursor // seeks anew for each use, since writes invalidate it

	// No key lies strictly between low and high, so a key in that gap is known
	// to be absent without a search. A nil high is the end of the bucket.
	low, high []byte
	rising    int // searches that missed at the end or in the gap, less those that missed elsewhere
}

func (t *tx) tableOf(bucket *bbolt.Bucket) table {
	return table{tx: t, bucket: bucket, cursor: bucket.Cursor()}
}

func (t *table) inGap(key []byte) bool {
	return t.low != nil && bytes.Compare(key, t.low) > 0 && (t.high == nil || bytes.Compare(key, t.high) < 0)
}

// noteSearch counts toward filling pages to the brim, which suits keys that rise.
func (t *table) noteSearch(atEnd bool) {
	if atEnd {
		t.rising++
	} else {
		t.rising--
	}
}

// find returns the value at key, which is nil for a nested bucket. If it had to
// search and found nothing, it calls missed with the cursor at the next entry.
func (t *table) find(key []byte, missed func(key, next, value []byte)) (value []byte, found bool) {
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
	t.low = append(t.low[:0], key...)
	t.high = next
	t.noteSearch(next == nil)
	return nil, false
}

// put keeps value, which must not be nil, until the transaction ends.
func (t *table) put(key, value []byte) error {
	if err := t.bucket.Put(key, value); err != nil {
		return err
	}
	t.notePut(key, len(value))
	return nil
}

func (t *table) notePut(key []byte, size int) {
	if t.inGap(key) {
		t.low = append(t.low[:0], key...)
	}
	t.bucket.FillPercent = bbolt.DefaultFillPercent
	if t.rising > 0 {
		t.bucket.FillPercent = 1
	}
	t.tx.wrote(len(key) + size)
}

func (t *table) delete(key []byte) error {
	if err := t.bucket.Delete(key); err != nil {
		return err
	}
	t.tx.wrote(0)
	return nil
}
