package store

import (
	"encoding/binary"
	"hash/fnv"
	"math"

	"go.etcd.io/bbolt"
)

// Where bbolt's file format 2 keeps the list of free pages.
const (
	metaFreelistAt = pageHeaderSize + 32
	metaTxIDAt     = pageHeaderSize + 48
	metaChecksumAt = pageHeaderSize + 56
	freelistFlag   = 0x10
)

func (t *tree) readFrom(page, size uint64) []byte {
	if pages := uint64(len(t.taken)); page >= pages || size > (pages-page)*t.pageSize {
		Damage("the list of free pages runs past the end")
	}
	b := make([]byte, size)
	_, err := t.file.ReadAt(b, int64(page*t.pageSize))
	must(err)
	return b
}

// freelistOf finds the list that belongs to a snapshot. It fails once the commit
// after next has begun to overwrite the snapshot's meta page.
func (t *tree) freelistOf(tx *bbolt.Tx) (page uint64, found bool) {
	order := binary.NativeEndian
	for id := range uint64(2) {
		meta, sum := t.readFrom(id, t.pageSize), fnv.New64a()
		_, _ = sum.Write(meta[pageHeaderSize:metaChecksumAt])
		if int(order.Uint64(meta[metaTxIDAt:])) == tx.ID() && order.Uint64(meta[metaChecksumAt:]) == sum.Sum64() {
			return order.Uint64(meta[metaFreelistAt:]), true
		}
	}
	return 0, false
}

// takeFree verifies a snapshot's list of free pages, and claims them. It reports
// false if the list can no longer be found.
func (t *tree) takeFree(tx *bbolt.Tx) bool {
	order := binary.NativeEndian
	page, found := t.freelistOf(tx)
	if !found || page == math.MaxUint64 { // the latter is no list, which bbolt will rebuild
		return found
	}
	header := t.readFrom(page, pageHeaderSize)
	if order.Uint64(header) != page || order.Uint16(header[8:]) != freelistFlag {
		Damage("page %d is not the list of free pages", page)
	}
	overflow := uint64(order.Uint32(header[12:]))
	t.take(page, overflow)
	ids := t.readFrom(page, (overflow+1)*t.pageSize)[pageHeaderSize:]
	count := uint64(order.Uint16(header[10:]))
	if count == math.MaxUint16 {
		count, ids = order.Uint64(ids), ids[8:]
	}
	if count > uint64(len(ids)/8) {
		Damage("the list of free pages is longer than its pages")
	}
	for i, previous := uint64(0), uint64(1); i < count; i++ {
		id := order.Uint64(ids[8*i:])
		if id <= previous {
			Damage("the list of free pages is out of order at page %d", id)
		}
		t.take(id, 0)
		previous = id
	}
	t.knowsFree = true
	return true
}
