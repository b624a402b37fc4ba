package bolt

import (
	"bytes"
	"iter"
	"maps"
	"slices"
)

const (
	// A longer value is a row of its own, at lastBlock + its key.
	maxPackedValue = 500
	// lastBlock is the key of the block above all others, since no UTF-8 holds this byte.
	lastBlock = "\xff"
	// This much leaves the meta table small enough for bbolt to keep it in the root page.
	maxRecent = 720
)

var recentKey = []byte("recent")

// packed is a table with a small row for every operation, keyed by UTF-8. A
// write costs bbolt about the same whatever its size, so neighbours share a row:
// a block, whose key is at or above all keys in it and below those of the next.
// Keys that rise then take a tenth of the writes, and share their prefixes.
//
// The latest few writes wait in one more block, in the meta table, and override the
// others. Every commit writes that page anyway, so a lone operation dirties no other.
type packed struct {
	tx         *tx
	rows, meta *rows

	blocks  map[string]*block // read by this transaction; nil until the recent items are in
	current *block
	written bool // by this transaction
	deleted bool
}

func (p *packed) rowFor(key []byte) (high, row []byte) {
	high, row = p.rows.ceiling(key)
	if high == nil || string(high) > lastBlock {
		abortDamaged("the block for %q is missing", key)
	}
	return high, row
}

// load lays the recent items over their blocks.
func (p *packed) load() {
	if p.blocks != nil {
		return
	}
	p.blocks = map[string]*block{}
	for _, recent := range unpack(p.tx, nil, p.meta.get(recentKey)) {
		p.blockFor(recent.key).set(p.tx, recent.key, recent.value)
	}
}

func (p *packed) blockFor(key []byte) *block {
	if p.current != nil && p.current.covers(key) {
		return p.current
	}
	p.load()
	high, row := p.rowFor(key)
	b := p.blocks[string(high)]
	if b == nil {
		b = &block{high: high, items: unpack(p.tx, p.tx.memory.items.take(usualItems), row)}
		p.blocks[string(high)] = b
	}
	if len(b.low) == 0 || bytes.Compare(key, b.low) < 0 {
		b.low = append(b.low[:0], key...)
	}
	p.current = b
	return b
}

func ownRow(key []byte) []byte { return append([]byte(lastBlock), key...) }

func (p *packed) valueOf(key, inBlock []byte) []byte {
	if len(inBlock) > 0 {
		return inBlock
	}
	return p.rows.need(ownRow(key)).rest
}

// get returns the value at key, or nil. It lasts until the transaction ends.
func (p *packed) get(key []byte) []byte {
	if bytes.HasPrefix(key, []byte(lastBlock)) {
		return nil
	}
	var value []byte
	var found bool
	if p.tx.native.Writable() {
		value, found = p.blockFor(key).get(key)
	} else {
		value, found = p.lookUp(key)
	}
	if !found {
		return nil
	}
	return p.valueOf(key, value)
}

// lookUp spares a single look the cost of unpacking.
func (p *packed) lookUp(key []byte) (value []byte, found bool) {
	if value, found := lookIn(p.meta.get(recentKey), key); found {
		return value, true
	}
	_, row := p.rowFor(key)
	return lookIn(row, key)
}

// put sets the value at key. The value must not be empty. It takes both over.
func (p *packed) put(key, value []byte) {
	inBlock := value
	if len(value) > maxPackedValue {
		inBlock = nil
	}
	old := p.blockFor(key).set(p.tx, key, inBlock)
	if old.key == nil {
		p.tx.usage.Added++
	}
	if inBlock == nil {
		p.rows.put(ownRow(key), value)
	} else if old.key != nil && len(old.value) == 0 {
		p.rows.delete(ownRow(key))
	}
	p.written = true
	p.tx.wrote(len(key) + len(value))
}

func (p *packed) delete(key []byte) {
	b := p.blockFor(key)
	i, found := b.search(key)
	if !found {
		return
	}
	if len(b.items[i].value) == 0 {
		p.rows.delete(ownRow(key))
	}
	b.items = slices.Delete(b.items, i, i+1)
	b.changed = true
	p.written = true
	p.deleted = true
	p.tx.wrote(0)
}

// from is as [rows.from].
func (p *packed) from(first []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		p.load()
		var unpacked []item
		for high, row := range p.rows.from(first) {
			var items []item
			if b := p.blocks[string(high)]; b != nil {
				items = b.items
			} else {
				unpacked = unpack(p.tx, unpacked[:0], row)
				items = unpacked
			}
			for _, it := range items {
				if bytes.Compare(it.key, first) >= 0 && !yield(it.key, p.valueOf(it.key, it.value)) {
					return
				}
			}
			if string(high) == lastBlock {
				return
			}
		}
	}
}

// scan calls fn for up to limit keys from first on, and returns the next key or nil.
func (p *packed) scan(first []byte, limit int, fn func(key, value []byte)) (next []byte) {
	for key, value := range p.from(first) {
		if limit == 0 {
			return bytes.Clone(key)
		}
		limit--
		fn(key, value)
	}
	return nil
}

// flush writes what has changed: as the recent block if it fits there, and else in
// its place. The table cannot be used after that.
func (p *packed) flush() {
	if !p.written {
		return
	}
	blocks := slices.SortedFunc(maps.Values(p.blocks), func(a, b *block) int { return bytes.Compare(a.high, b.high) })
	if recent, fits := p.recent(blocks); fits {
		p.meta.put(recentKey, recent)
		return
	}
	p.meta.delete(recentKey)
	for _, b := range blocks {
		if b.changed {
			b.write(p.tx, p.rows)
		}
	}
}

func (p *packed) recent(blocks []*block) (row []byte, fits bool) {
	if p.deleted {
		return nil, false
	}
	row = p.tx.buffer(maxRecent)
	var previous []byte
	for _, b := range blocks {
		for _, it := range b.items {
			if !it.recent {
				continue
			}
			row = it.appendTo(row, previous)
			if len(row) > maxRecent {
				return nil, false
			}
			previous = it.key
		}
	}
	return row, true
}
