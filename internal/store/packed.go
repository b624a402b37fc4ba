package store

import (
	"bytes"
	"maps"
	"slices"
)

const (
	// A longer value is a row of its own, at lastBlock + its key.
	maxPackedValue = 500
	// lastBlock is the key of the block above all others, since no UTF-8 holds this byte.
	lastBlock = "\xff"
	// This much leaves Meta small enough for bbolt to keep it in the root page.
	maxRecent = 720
)

var recentKey = []byte("recent")

// Packed is a table with a small row for every operation, keyed by UTF-8. A
// write costs bbolt about the same whatever its size, so neighbours share a row:
// a block, whose key is at or above all keys in it and below those of the next.
// Keys that rise then take a tenth of the writes, and share their prefixes.
//
// The latest few writes wait in one more block, in Meta, and override the others.
// Every commit writes that page anyway, so a lone operation dirties no other.
type Packed struct {
	rows, meta *Rows

	blocks  map[string]*block // read by this transaction; nil until the recent entries are in
	current *block
	written bool // by this transaction
	deleted bool
}

func (p *Packed) rowFor(key []byte) (high, row []byte) {
	if high, row = p.rows.ceiling(key); high == nil || string(high) > lastBlock {
		Damage("the block for %q is missing", key)
	}
	return high, row
}

// load lays the recent entries over their blocks.
func (p *Packed) load() {
	if p.blocks != nil {
		return
	}
	p.blocks = map[string]*block{}
	for _, e := range unpack(p.rows.table.tx, nil, p.meta.Get(recentKey)) {
		p.blockFor(e.key).set(e.key, e.value)
	}
}

func (p *Packed) blockFor(key []byte) *block {
	if b := p.current; b != nil && bytes.Compare(key, b.low) >= 0 && bytes.Compare(key, b.high) <= 0 {
		return b
	}
	p.load()
	high, row := p.rowFor(key)
	b := p.blocks[string(high)]
	if b == nil {
		b = blockPool.Get().(*block)
		b.high, b.entries = high, unpack(p.rows.table.tx, b.entries, row)
		p.blocks[string(high)] = b
	}
	if len(b.low) == 0 || bytes.Compare(key, b.low) < 0 {
		b.low = append(b.low[:0], key...)
	}
	p.current = b
	return b
}

func ownRow(key []byte) []byte { return append([]byte(lastBlock), key...) }

func (p *Packed) valueOf(key, packed []byte) []byte {
	if len(packed) > 0 {
		return packed
	}
	return p.rows.Need(ownRow(key)).rest
}

// Get returns the value at key, or nil. It lasts until the transaction ends.
func (p *Packed) Get(key []byte) []byte {
	var value []byte
	var found bool
	switch {
	case bytes.HasPrefix(key, []byte(lastBlock)):
	case p.rows.table.tx.Bolt.Writable():
		value, found = p.blockFor(key).get(key)
	default: // for one look, unpacking would cost the most
		if value, found = lookIn(p.meta.Get(recentKey), key); !found {
			_, row := p.rowFor(key)
			value, found = lookIn(row, key)
		}
	}
	if !found {
		return nil
	}
	return p.valueOf(key, value)
}

// Put sets the value at key, which must not be empty. It takes both over.
func (p *Packed) Put(key, value []byte) {
	packed := value
	if len(value) > maxPackedValue {
		packed = nil
	}
	old := p.blockFor(key).set(key, packed)
	if old.key == nil {
		p.rows.table.tx.store.added.Add(1)
	}
	if packed == nil {
		p.rows.Put(ownRow(key), value)
	} else if old.key != nil && len(old.value) == 0 {
		p.rows.Delete(ownRow(key))
	}
	p.written = true
	p.rows.table.tx.Changed()
	p.rows.table.tx.Charge(len(key) + len(value))
}

// Delete removes the values at keys, which rise.
func (p *Packed) Delete(keys ...[]byte) {
	for _, key := range keys {
		b := p.blockFor(key)
		if i, found := b.search(key); found {
			if len(b.entries[i].value) == 0 {
				p.rows.Delete(ownRow(key))
			}
			b.entries, b.changed = slices.Delete(b.entries, i, i+1), true
			p.written, p.deleted = true, true
			p.rows.table.tx.Changed()
		}
	}
}

// Scan is as [Rows.Scan].
func (p *Packed) Scan(from []byte, fn func(key, value []byte) bool) (stoppedAt []byte) {
	p.load()
	var unpacked []entry
	p.rows.Scan(from, func(high, row []byte) bool {
		var entries []entry
		if b := p.blocks[string(high)]; b != nil {
			entries = b.entries
		} else {
			unpacked = unpack(p.rows.table.tx, unpacked[:0], row)
			entries = unpacked
		}
		for _, e := range entries {
			if bytes.Compare(e.key, from) >= 0 && !fn(e.key, p.valueOf(e.key, e.value)) {
				stoppedAt = bytes.Clone(e.key)
				return false
			}
		}
		return string(high) != lastBlock
	})
	return stoppedAt
}

// flush writes what has changed: as the recent block if it fits there, and else in its place.
func (p *Packed) flush() {
	defer p.reset()
	if !p.written {
		return
	}
	blocks := slices.SortedFunc(maps.Values(p.blocks), func(a, b *block) int { return bytes.Compare(a.high, b.high) })
	if recent, fits := p.recent(blocks); fits {
		p.meta.Put(recentKey, recent)
		return
	}
	p.meta.Delete(recentKey)
	for _, b := range blocks {
		if b.changed {
			b.write(p.rows)
		}
	}
}

func (p *Packed) reset() {
	for _, b := range p.blocks {
		clear(b.entries)
		*b = block{low: b.low[:0], entries: b.entries[:0]}
		blockPool.Put(b)
	}
	*p = Packed{rows: p.rows, meta: p.meta}
}

func (p *Packed) recent(blocks []*block) (row []byte, fits bool) {
	if p.deleted {
		return nil, false
	}
	row = p.rows.table.tx.Buffer(maxRecent)
	var previous []byte
	for _, b := range blocks {
		for _, e := range b.entries {
			if e.recent {
				if row, previous = e.append(row, previous), e.key; len(row) > maxRecent {
					return nil, false
				}
			}
		}
	}
	return row, true
}
