package store

import (
	"encoding/binary"
	"math"

	"go.etcd.io/bbolt"
)

// freelistFlag marks the page that starts the list of free pages.
const freelistFlag = 0x10

func (t *tree) readFrom(page, size uint64) []byte {
	if pages := uint64(len(t.taken)); page >= pages || size > (pages-page)*t.pageSize {
		Damage("the list of free pages runs past the end")
	}
	b := make([]byte, size)
	_, err := t.file.ReadAt(b, int64(page*t.pageSize))
	must(err)
	return b
}

// takeFree verifies a snapshot's list of free pages, and claims them. It reports
// false if the list can no longer be found.
func (t *tree) takeFree(tx *bbolt.Tx) bool {
	order := binary.NativeEndian
	meta, _ := findMeta(t.file, int(t.pageSize), tx.ID())
	if meta == nil {
		return false
	}
	page := order.Uint64(meta[metaFreelistAt:])
	if page == math.MaxUint64 { // there is no list, and bbolt will rebuild it
		return true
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
