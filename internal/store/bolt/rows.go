package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"iter"
	"slices"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	checksumSize = 4

	// bbolt rewrites a whole leaf when any key in it changes. A value above
	// this size gets a nested bucket, and so pages of its own.
	maxInline = 2000
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the CRC-32C of data, continuing from seed.
func Checksum(seed uint32, data []byte) uint32 { return crc32.Update(seed, castagnoli, data) }

// rows is one of the library's own tables. Each value ends in a checksum of its
// key and itself, since bbolt does not notice changed bytes.
type rows struct {
	table table
}

func (t *tx) rowsOf(bucket *bbolt.Bucket) *rows { return &rows{t.tableOf(bucket)} }

// get returns the row at key, or nil. It lasts until the transaction ends.
func (r *rows) get(key []byte) []byte {
	stored, found := r.table.find(key, r.checkNeighbours)
	if !found {
		return nil
	}
	return r.open(key, stored)
}

// need returns the fields of a row that must exist.
func (r *rows) need(key []byte) *fields {
	row := r.get(key)
	if row == nil {
		abortDamaged("the row %q is missing", key)
	}
	return &fields{row}
}

// ceiling returns the first row at or after key.
func (r *rows) ceiling(key []byte) (found, row []byte) {
	found, stored := r.table.cursor.Seek(key)
	r.checkPrevious(key, found)
	if found == nil {
		return nil, nil
	}
	r.table.noteSearch(string(found) == lastBlock)
	return found, r.open(found, stored)
}

// checkNeighbours makes sure that a key is absent, and not hidden by a damaged
// one: a search that such a key misleads ends beside it. Otherwise a damaged
// record would let its operation run again.
func (r *rows) checkNeighbours(key, next, stored []byte) {
	if next != nil {
		r.checkKey(next, stored)
	}
	r.checkPrevious(key, next)
}

func (r *rows) checkPrevious(key, next []byte) {
	previous, stored := r.table.cursor.Prev()
	if previous != nil {
		r.checkKey(previous, stored)
	}
	nextIsBelow := next != nil && bytes.Compare(next, key) < 0
	previousIsNotBelow := previous != nil && bytes.Compare(previous, key) >= 0
	if nextIsBelow || previousIsNotBelow {
		abortDamaged("the keys around %q are out of order", key)
	}
}

func (r *rows) checkKey(key, stored []byte) {
	if stored != nil {
		r.open(key, stored)
	} else if r.nested(key) == nil {
		abortDamaged("the row %.80q fails its checksum", key)
	}
}

// nested returns a value that has a nested bucket. Its key there is the checksum
// of the outer key, so that this can be checked without reading the value.
func (r *rows) nested(key []byte) []byte {
	if bucket := r.table.bucket.Bucket(key); bucket != nil {
		return bucket.Get(binary.BigEndian.AppendUint32(nil, Checksum(0, key)))
	}
	return nil
}

// open returns the row in a stored value, whose checksum it verifies.
func (r *rows) open(key, stored []byte) []byte {
	if stored == nil {
		stored = r.nested(key)
	}
	end := len(stored) - checksumSize
	if end < 0 || Checksum(Checksum(0, key), stored[:end]) != binary.BigEndian.Uint32(stored[end:]) {
		abortDamaged("the row %.80q fails its checksum", key)
	}
	return stored[:end:end]
}

// put takes row over; see [tx.buffer].
func (r *rows) put(key, row []byte) {
	keySum := Checksum(0, key)
	row = binary.BigEndian.AppendUint32(row, Checksum(keySum, row))
	if len(row) <= maxInline {
		err := r.table.put(key, row)
		if errors.Is(err, bolterrors.ErrIncompatibleValue) {
			r.delete(key)
			err = r.table.put(key, row)
		}
		must(err)
		return
	}
	r.delete(key)
	nested, err := r.table.bucket.CreateBucket(key)
	must(err)
	must(nested.Put(binary.BigEndian.AppendUint32(nil, keySum), row))
	r.table.notePut(key, len(row))
}

// delete removes the row at key, if it is there.
func (r *rows) delete(key []byte) {
	err := r.table.delete(key)
	if errors.Is(err, bolterrors.ErrIncompatibleValue) {
		err = r.table.bucket.DeleteBucket(key)
		r.table.tx.wrote(0)
	}
	must(err)
}

// deleteAll removes the rows at keys that rise.
func (r *rows) deleteAll(keys [][]byte) {
	for _, key := range slices.Backward(keys) { // each from the end of its page, which moves nothing
		r.delete(key)
	}
}

// from yields the keys from first on, with their rows. The loop must not write to the table.
func (r *rows) from(first []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, row []byte) bool) {
		// A key that damage has lowered must not slip out of the range unseen.
		next, _ := r.table.cursor.Seek(first)
		r.checkPrevious(first, next)
		for key, stored := range r.stored(first) {
			if !yield(key, r.open(key, stored)) {
				return
			}
		}
	}
}

// withPrefix is like from, for the keys that start with prefix.
func (r *rows) withPrefix(prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, row []byte) bool) {
		for key, row := range r.from(prefix) {
			if !bytes.HasPrefix(key, prefix) || !yield(key, row) {
				return
			}
		}
	}
}

// uncheckedFrom is like from, for rows whose parts have checksums of their own.
func (r *rows) uncheckedFrom(first []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, row []byte) bool) {
		for key, stored := range r.stored(first) {
			if stored == nil {
				if nested := r.table.bucket.Bucket(key); nested != nil {
					_, stored = nested.Cursor().First()
				}
			}
			if !yield(key, stored[:max(len(stored)-checksumSize, 0)]) {
				return
			}
		}
	}
}

func (r *rows) stored(first []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, stored []byte) bool) {
		cursor := r.table.bucket.Cursor()
		key, stored := cursor.Seek(first)
		for key != nil && yield(key, stored) {
			key, stored = cursor.Next()
		}
	}
}

func (r *rows) isEmpty() bool {
	for range r.uncheckedFrom(nil) {
		return false
	}
	return true
}
