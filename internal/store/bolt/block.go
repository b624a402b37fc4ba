package bolt

import (
	"bytes"
	"iter"
	"slices"
)

// A block that has outgrown maxInline is cut into blocks of about this size.
const blockTarget = 1000

// usualItems is room for all the items of most blocks.
const usualItems = 24

// A block is one row of a [packed] table, as a transaction sees it.
type block struct {
	low, high []byte // all keys from low to high are known to belong here
	items     []item
	changed   bool // it differs from its row
}

// An item is one key of a block.
type item struct {
	key    []byte
	value  []byte // empty if it is a row of its own
	recent bool   // the block's row does not hold it
}

func (it item) appendTo(row, previousKey []byte) []byte {
	shared := 0
	for shared < min(len(previousKey), len(it.key)) && previousKey[shared] == it.key[shared] {
		shared++
	}
	row = appendUints(row, uint64(shared))
	row = appendBytes(row, it.key[shared:])
	return appendBytes(row, it.value)
}

// maxSize is the most that appendTo adds.
func (it item) maxSize() int { return 6 + len(it.key) + len(it.value) }

// walk yields the items in a row. Each key lasts until the next.
func walk(row []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		key := make([]byte, 0, 128)
		for f := (fields{row}); f.more(); {
			shared := f.uint()
			if shared > uint64(len(key)) {
				abortDamaged("a block holds a bad key")
			}
			key = append(key[:shared], f.bytes()...)
			if !yield(key, f.bytes()) {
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

// unpack adds the items in a row to items.
func unpack(t *tx, items []item, row []byte) []item {
	var room []byte // for the keys, a few at a time
	for key, value := range walk(row) {
		if len(key) > cap(room) {
			room = t.buffer(8 * len(key))
		}
		kept := append(room, key...)
		room = kept[len(kept):]
		items = append(items, item{key: slices.Clip(kept), value: value})
	}
	return items
}

func (b *block) covers(key []byte) bool {
	return bytes.Compare(key, b.low) >= 0 && bytes.Compare(key, b.high) <= 0
}

func (b *block) search(key []byte) (i int, found bool) {
	if n := len(b.items); n == 0 || bytes.Compare(b.items[n-1].key, key) < 0 {
		return n, false
	}
	return slices.BinarySearchFunc(b.items, key, func(it item, key []byte) int { return bytes.Compare(it.key, key) })
}

func (b *block) get(key []byte) (value []byte, found bool) {
	if i, found := b.search(key); found {
		return b.items[i].value, true
	}
	return nil, false
}

// set returns the item that it replaces, if any.
func (b *block) set(t *tx, key, value []byte) (old item) {
	i, found := b.search(key)
	if !found {
		if len(b.items) == cap(b.items) {
			b.items = append(t.memory.items.take(2*len(b.items)), b.items...)
		}
		b.items = slices.Insert(b.items, i, item{})
	}
	old = b.items[i]
	b.items[i] = item{key: key, value: value, recent: true}
	b.changed = true
	return old
}

// write puts the block in its place, as several rows if it is too large for one.
func (b *block) write(t *tx, table *rows) {
	if len(b.items) == 0 && string(b.high) != lastBlock {
		table.delete(b.high)
		return
	}
	sizeLeft := 0
	for _, it := range b.items {
		sizeLeft += it.maxSize()
	}
	for items := b.items; ; {
		restFits := sizeLeft+checksumSize <= maxInline
		row := t.buffer(min(sizeLeft, maxInline))
		var previous []byte
		for len(items) > 0 && (restFits || len(row) < blockTarget) {
			row = items[0].appendTo(row, previous)
			previous = items[0].key
			sizeLeft -= items[0].maxSize()
			items = items[1:]
		}
		if len(items) == 0 {
			table.put(b.high, row)
			return
		}
		table.put(previous, row)
	}
}
