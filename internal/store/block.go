package store

import (
	"bytes"
	"iter"
	"slices"
	"sync"
)

// A block that has outgrown maxInline is cut into blocks of about this size.
const blockTarget = 1000

// A block is one row of a [Packed] table, as a transaction sees it.
type block struct {
	low, high []byte // all keys from low to high are known to belong here
	entries   []entry
	changed   bool // it differs from its row
}

var blockPool = sync.Pool{New: func() any { return new(block) }}

type entry struct {
	key    []byte
	value  []byte // empty if it is a row of its own
	recent bool   // the block's row does not hold it
}

func (e entry) append(row, previousKey []byte) []byte {
	shared := 0
	for shared < len(previousKey) && shared < len(e.key) && previousKey[shared] == e.key[shared] {
		shared++
	}
	return AppendBytes(AppendBytes(AppendUints(row, uint64(shared)), e.key[shared:]), e.value)
}

// maxSize is the most that append adds.
func (e entry) maxSize() int { return 6 + len(e.key) + len(e.value) }

// walk yields the entries in a row. Each key lasts until the next.
func walk(row []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		key := make([]byte, 0, 128)
		for f := Read(row); f.More(); {
			shared, rest := f.Uint(), f.Bytes()
			if shared > uint64(len(key)) {
				Damage("a block holds a bad key")
			}
			if key = append(key[:shared], rest...); !yield(key, f.Bytes()) {
				return
			}
		}
	}
}

func lookIn(row, wanted []byte) (value []byte, found bool) {
	for key, value := range walk(row) {
		if bytes.Equal(key, wanted) {
			return value, true
		}
	}
	return nil, false
}

func unpack(tx *Tx, entries []entry, row []byte) []entry {
	var room []byte
	for key, value := range walk(row) {
		if len(key) > cap(room) {
			room = tx.Buffer(8 * len(key))
		}
		kept := append(room, key...)
		room, entries = kept[len(kept):], append(entries, entry{key: slices.Clip(kept), value: value})
	}
	return entries
}

func (b *block) search(key []byte) (i int, found bool) {
	if n := len(b.entries); n == 0 || bytes.Compare(b.entries[n-1].key, key) < 0 {
		return n, false
	}
	return slices.BinarySearchFunc(b.entries, key, func(e entry, key []byte) int { return bytes.Compare(e.key, key) })
}

func (b *block) get(key []byte) (value []byte, found bool) {
	if i, found := b.search(key); found {
		return b.entries[i].value, true
	}
	return nil, false
}

// set returns the entry that it replaces, if any.
func (b *block) set(key, value []byte) (old entry) {
	i, found := b.search(key)
	if !found {
		b.entries = slices.Insert(b.entries, i, entry{})
	}
	old, b.entries[i], b.changed = b.entries[i], entry{key, value, true}, true
	return old
}

func (b *block) write(rows *Rows) {
	if len(b.entries) == 0 && string(b.high) != lastBlock {
		rows.Delete(b.high)
		return
	}
	left := 0
	for _, e := range b.entries {
		left += e.maxSize()
	}
	for entries := b.entries; ; {
		cut := left+checksumSize > maxInline
		row, previous := rows.table.tx.Buffer(min(left, maxInline)), []byte(nil)
		for ; len(entries) > 0 && (!cut || len(row) < blockTarget); entries = entries[1:] {
			e := entries[0]
			row, previous, left = e.append(row, previous), e.key, left-e.maxSize()
		}
		if len(entries) == 0 {
			rows.Put(b.high, row)
			return
		}
		rows.Put(previous, row)
	}
}
