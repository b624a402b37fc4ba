package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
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

// Rows is one of the library's own tables. Each value ends in a checksum of its
// key and itself, since bbolt does not notice changed bytes.
type Rows struct {
	table Table
}

func (tx *Tx) rowsOf(bucket *bbolt.Bucket) *Rows { return &Rows{tx.tableOf(bucket)} }

// Get returns the row at key, or nil. It lasts until the transaction ends.
func (r *Rows) Get(key []byte) []byte {
	stored, found := r.table.find(key, r.checkNeighbours)
	if !found {
		return nil
	}
	return r.open(key, stored)
}

// Need returns the fields of a row that must exist.
func (r *Rows) Need(key []byte) *Fields {
	row := r.Get(key)
	if row == nil {
		Damage("the row %q is missing", key)
	}
	return Read(row)
}

// ceiling returns the first row at or after key.
func (r *Rows) ceiling(key []byte) (found, row []byte) {
	found, stored := r.table.cursor.Seek(key)
	if r.checkPrevious(key, found); found == nil {
		return nil, nil
	}
	if string(found) == lastBlock {
		r.table.rising++
	} else {
		r.table.rising--
	}
	return found, r.open(found, stored)
}

// checkNeighbours makes sure that a key is absent, and not hidden by a damaged
// one: a search that such a key misleads ends beside it. Otherwise a damaged
// record would let its operation run again.
func (r *Rows) checkNeighbours(key, next, stored []byte) {
	if next != nil {
		r.checkKey(next, stored)
	}
	r.checkPrevious(key, next)
}

func (r *Rows) checkPrevious(key, next []byte) {
	previous, stored := r.table.cursor.Prev()
	if previous != nil {
		r.checkKey(previous, stored)
	}
	if next != nil && bytes.Compare(next, key) < 0 || previous != nil && bytes.Compare(previous, key) >= 0 {
		Damage("the keys around %q are out of order", key)
	}
}

func (r *Rows) checkKey(key, stored []byte) {
	if stored != nil {
		r.open(key, stored)
	} else if r.apart(key) == nil {
		Damage("the row %.80q fails its checksum", key)
	}
}

// apart returns a value that has a nested bucket. Its key there is the checksum
// of the outer key, so that this can be checked without reading the value.
func (r *Rows) apart(key []byte) []byte {
	if nested := r.table.bucket.Bucket(key); nested != nil {
		return nested.Get(binary.BigEndian.AppendUint32(nil, Checksum(0, key)))
	}
	return nil
}

func (r *Rows) open(key, stored []byte) []byte {
	if stored == nil {
		stored = r.apart(key)
	}
	end := len(stored) - checksumSize
	if end < 0 || Checksum(Checksum(0, key), stored[:end]) != binary.BigEndian.Uint32(stored[end:]) {
		Damage("the row %.80q fails its checksum", key)
	}
	return stored[:end:end]
}

// Put sets the row at key. It takes row over; see [Tx.Buffer].
func (r *Rows) Put(key, row []byte) {
	keySum := Checksum(0, key)
	row = binary.BigEndian.AppendUint32(row, Checksum(keySum, row))
	if len(row) <= maxInline {
		err := r.table.Put(key, row)
		if errors.Is(err, bolterrors.ErrIncompatibleValue) {
			r.Delete(key)
			err = r.table.Put(key, row)
		}
		must(err)
		return
	}
	r.Delete(key)
	nested, err := r.table.bucket.CreateBucket(key)
	must(err)
	must(nested.Put(binary.BigEndian.AppendUint32(nil, keySum), row))
	r.table.wrote(key, len(row))
}

// Delete removes the row at key, if it is there.
func (r *Rows) Delete(key []byte) {
	err := r.table.Delete(key)
	if errors.Is(err, bolterrors.ErrIncompatibleValue) {
		err = r.table.bucket.DeleteBucket(key)
		r.table.tx.Changed()
	}
	must(err)
}

// Scan calls fn for each row from the key from on, until it returns false. It
// returns the key at which fn did so, or nil. fn must not write to the table.
func (r *Rows) Scan(from []byte, fn func(key, row []byte) bool) (stoppedAt []byte) {
	return r.scan(from, func(key, stored []byte) bool { return fn(key, r.open(key, stored)) })
}

// ScanUnchecked is like Scan, for rows whose parts have checksums of their own.
func (r *Rows) ScanUnchecked(from []byte, fn func(key, row []byte) bool) {
	r.scan(from, func(key, stored []byte) bool {
		if stored == nil {
			if nested := r.table.bucket.Bucket(key); nested != nil {
				_, stored = nested.Cursor().First()
			}
		}
		return fn(key, stored[:max(len(stored)-checksumSize, 0)])
	})
}

func (r *Rows) scan(from []byte, fn func(key, stored []byte) bool) []byte {
	cursor := r.table.bucket.Cursor()
	for key, stored := cursor.Seek(from); key != nil; key, stored = cursor.Next() {
		if !fn(key, stored) {
			return bytes.Clone(key)
		}
	}
	return nil
}

// DeleteAll removes the rows at keys that a scan has collected.
func (r *Rows) DeleteAll(keys [][]byte) {
	for _, key := range slices.Backward(keys) { // each from the end of its page, which moves nothing
		r.Delete(key)
	}
}
