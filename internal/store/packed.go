package store

import (
	"bytes"
	"iter"
	"maps"
	"slices"
)

const (
	// A block that has outgrown maxInline is cut into blocks of about this size.
	blockTarget = 1000
	// A longer value is a row of its own, at lastBlock + its key.
	maxPackedValue = 500
	// lastBlock is the key of the block above all others, since no UTF-8 holds this byte.
	lastBlock = "\xff"
)

// Packed is a table with a small row for every operation, keyed by UTF-8. A
// write costs bbolt about the same whatever its size, so neighbours share a row:
// a block, whose key is at or above all keys in it and below those of the next.
// Keys that rise then take a tenth of the writes, and share their prefixes.
type Packed struct {
	rows    *Rows
	blocks  map[string]*block // read by this transaction
	current *block
}

type block struct {
	low, high []byte // all keys from low to high are known to belong here
	entries   []entry
	changed   bool
}

// An entry's value is empty if it is a row of its own.
type entry struct{ key, value []byte }

func (p *Packed) rowFor(key []byte) (high, row []byte) {
	if high, row = p.rows.ceiling(key); high == nil || string(high) > lastBlock {
		Damage("the block for %q is missing", key)
	}
	return high, row
}

func (p *Packed) blockFor(key []byte) *block {
	if b := p.current; b != nil && bytes.Compare(key, b.low) >= 0 && bytes.Compare(key, b.high) <= 0 {
		return b
	}
	high, row := p.rowFor(key)
	b := p.blocks[string(high)]
	if b == nil {
		b = &block{high: high, entries: p.unpack(make([]entry, 0, 32), row)}
		if p.blocks == nil {
			p.blocks = map[string]*block{}
		}
		p.blocks[string(high)] = b
	}
	if b.low == nil || bytes.Compare(key, b.low) < 0 {
		b.low = append(b.low[:0], key...)
	}
	p.current = b
	return b
}

// walk yields a block's entries. Each key lasts until the next.
func walk(row []byte) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		key := make([]byte, 0, 128)
		for f := Read(row); f.More(); {
			shared, rest := f.Uint(), f.Bytes()
			if shared > uint64(len(key)) {
				Damage("a block holds a bad key")
			}
			if key = append(key[:shared], rest...); !yield(entry{key, f.Bytes()}) {
				return
			}
		}
	}
}

func (p *Packed) unpack(entries []entry, row []byte) []entry {
	var keys []byte
	for e := range walk(row) {
		if len(e.key) > cap(keys) {
			keys = p.rows.table.tx.Buffer(8 * len(e.key))
		}
		key := append(keys, e.key...)
		keys, entries = key[len(key):], append(entries, entry{slices.Clip(key), e.value})
	}
	return entries
}

func (b *block) search(key []byte) (i int, found bool) {
	if n := len(b.entries); n == 0 || bytes.Compare(b.entries[n-1].key, key) < 0 {
		return n, false
	}
	return slices.BinarySearchFunc(b.entries, key, func(e entry, key []byte) int { return bytes.Compare(e.key, key) })
}

func ownRow(key []byte) []byte { return append([]byte(lastBlock), key...) }

func (p *Packed) valueOf(e entry) []byte {
	if len(e.value) > 0 {
		return e.value
	}
	return p.rows.Need(ownRow(e.key)).rest
}

// Get returns the value at key, or nil. It lasts until the transaction ends.
func (p *Packed) Get(key []byte) []byte {
	if bytes.HasPrefix(key, []byte(lastBlock)) {
		return nil
	}
	if !p.rows.table.tx.Bolt.Writable() { // for one look, unpacking would cost the most
		_, row := p.rowFor(key)
		for e := range walk(row) {
			if bytes.Equal(e.key, key) {
				return p.valueOf(entry{key, e.value})
			}
		}
		return nil
	}
	b := p.blockFor(key)
	if i, found := b.search(key); found {
		return p.valueOf(b.entries[i])
	}
	return nil
}

// Put sets the value at key, which must not be empty. It takes both over.
func (p *Packed) Put(key, value []byte) {
	b := p.change(key)
	i, found := b.search(key)
	if !found {
		b.entries = slices.Insert(b.entries, i, entry{key: key})
	} else if len(b.entries[i].value) == 0 {
		p.rows.Delete(ownRow(key))
	}
	if len(value) > maxPackedValue {
		p.rows.Put(ownRow(key), value)
		value = nil
	}
	b.entries[i].value = value
	p.rows.table.tx.Charge(len(key) + len(value))
}

// Delete removes the values at keys, which rise.
func (p *Packed) Delete(keys ...[]byte) {
	for _, key := range keys {
		b := p.change(key)
		if i, found := b.search(key); found {
			if len(b.entries[i].value) == 0 {
				p.rows.Delete(ownRow(key))
			}
			b.entries = slices.Delete(b.entries, i, i+1)
		}
	}
}

func (p *Packed) change(key []byte) *block {
	b := p.blockFor(key)
	b.changed = true
	p.rows.table.tx.Changed()
	return b
}

// Scan is as [Rows.Scan].
func (p *Packed) Scan(from []byte, fn func(key, value []byte) bool) (stoppedAt []byte) {
	p.flush()
	var entries []entry
	p.rows.Scan(from, func(high, row []byte) bool {
		entries = p.unpack(entries[:0], row)
		for _, e := range entries {
			if bytes.Compare(e.key, from) >= 0 && !fn(e.key, p.valueOf(e)) {
				stoppedAt = bytes.Clone(e.key)
				return false
			}
		}
		return string(high) != lastBlock
	})
	return stoppedAt
}

// flush writes the blocks that have changed.
func (p *Packed) flush() {
	for _, high := range slices.Sorted(maps.Keys(p.blocks)) {
		if b := p.blocks[high]; b.changed {
			p.write(b)
		}
	}
	p.blocks, p.current = nil, nil
}

func (p *Packed) write(b *block) {
	if len(b.entries) == 0 && string(b.high) != lastBlock {
		p.rows.Delete(b.high)
		return
	}
	// Sharing prefixes only makes an entry smaller than this.
	size := func(e entry) int { return 6 + len(e.key) + len(e.value) }
	left := 0
	for _, e := range b.entries {
		left += size(e)
	}
	for entries := b.entries; ; {
		cut := left+checksumSize > maxInline
		row, previous := p.rows.table.tx.Buffer(min(left, maxInline)), []byte(nil)
		for len(entries) > 0 && (!cut || len(row) < blockTarget) {
			e := entries[0]
			shared := sharedPrefix(previous, e.key)
			row = AppendBytes(AppendBytes(AppendUints(row, uint64(shared)), e.key[shared:]), e.value)
			previous, entries, left = e.key, entries[1:], left-size(e)
		}
		if len(entries) == 0 {
			p.rows.Put(b.high, row)
			return
		}
		p.rows.Put(previous, row)
	}
}

func sharedPrefix(a, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
