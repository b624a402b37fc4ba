package pages

import (
	"bytes"
	"cmp"
	"io"
	"slices"
)

// A page is a header, a table of entries, and the keys and values that those point at.
const (
	headerSize = 16 // id, flags, count, overflow
	entrySize  = 16

	branchFlag   = 0x01
	leafFlag     = 0x02
	freelistFlag = 0x10
	bucketFlag   = 0x01 // of a leaf's entry

	maxKeySize = 32768
)

// A node is a page with its overflow, or the likeness of one inside a small bucket's value.
type node struct {
	file     io.ReaderAt
	id       uint64 // of the page that it is in
	at, size uint64 // in the file
	head     []byte // its first bytes; the rest is read as needed, since values can be huge
}

func (n *node) flags() uint16 { return order.Uint16(n.head[8:]) }

func (n *node) count() uint64 { return uint64(order.Uint16(n.head[10:])) }

func (n *node) malformed() error { return Damagef("page %d is malformed", n.id) }

func (n *node) bytes(offset, size uint64) ([]byte, error) {
	switch {
	case offset+size > n.size:
		return nil, n.malformed()
	case offset+size <= uint64(len(n.head)):
		return n.head[offset : offset+size], nil
	}
	data := make([]byte, size)
	return data, n.read(offset, data)
}

func (n *node) read(offset uint64, into []byte) error {
	if _, err := n.file.ReadAt(into, int64(n.at+offset)); err != nil {
		return Damagef("page %d cannot be read: %v", n.id, err)
	}
	return nil
}

// An entry is a key, and a value or a child. Its offsets count from the start of the node.
type entry struct {
	key      []byte
	start    uint64 // of the key
	valueAt  uint64
	end      uint64 // of the value
	child    uint64 // in a branch
	isBucket bool   // in a leaf
}

// entry reads one slot of the table, and the key that it points at.
func (n *node) entry(index uint64) (e entry, err error) {
	at := headerSize + index*entrySize
	slot, err := n.bytes(at, entrySize)
	if err != nil {
		return e, err
	}
	word := func(i int) uint64 { return uint64(order.Uint32(slot[4*i:])) }
	if n.flags() == branchFlag {
		e.start = at + word(0)
		e.valueAt = e.start + word(1)
		e.end = e.valueAt
		e.child = order.Uint64(slot[8:])
	} else {
		e.isBucket = word(0)&bucketFlag != 0
		e.start = at + word(1)
		e.valueAt = e.start + word(2)
		e.end = e.valueAt + word(3)
	}
	keySize := e.valueAt - e.start
	if keySize == 0 || keySize > maxKeySize || e.end > n.size {
		return e, n.malformed()
	}
	e.key, err = n.bytes(e.start, keySize)
	return e, err
}

// entries returns the node's entries, in buffer, if they are sound.
func (n *node) entries(buffer []entry) ([]entry, error) {
	entries := buffer[:0]
	for i := range n.count() {
		e, err := n.entry(i)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	if !areSound(entries) {
		return nil, n.malformed()
	}
	// A count that damage has lowered hides rows, and what it leaves looks like padding.
	// Only the entry that is left over gives it away.
	if next, err := n.entry(n.count()); err == nil && areSound(append(entries, next)) {
		return nil, Damagef("page %d has more entries than it counts", n.id)
	}
	return entries, nil
}

// areSound reports whether the keys rise, and nothing overlaps the table or another
// entry. bbolt packs keys and values in order, but it reads them from anywhere.
func areSound(entries []entry) bool {
	for i := 1; i < len(entries); i++ {
		if bytes.Compare(entries[i-1].key, entries[i].key) >= 0 {
			return false
		}
	}
	byPlace := func(a, b entry) int { return cmp.Compare(a.start, b.start) }
	if !slices.IsSortedFunc(entries, byPlace) {
		entries = slices.SortedFunc(slices.Values(entries), byPlace)
	}
	used := headerSize + uint64(len(entries))*entrySize
	for _, e := range entries {
		if e.start < used {
			return false
		}
		used = e.end
	}
	return true
}
