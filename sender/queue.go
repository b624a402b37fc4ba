package sender

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

const (
	// A row of the queue holds the operations of one commit, up to this many bytes.
	maxRun = 128 << 10

	// Each operation in a row is its stamp, its length, its fields and a checksum
	// of its own, so that damage to one spares the others.
	entryHead = 8 + 4
	entryTail = 4

	// itemOverhead is roughly what an item costs in memory beyond its payload.
	itemOverhead = 400
)

// An item is one operation. Its After is the stamp before it, answered or not.
type item struct {
	wire.Op
	fingerprint [sha256.Size]byte
	standIn     bool         // its entry is damaged
	result      *wire.Result // its final answer
}

func (it *item) cost() int { return len(it.Payload) + itemOverhead }

// rowSize is the most that the item takes in a row.
func (it *item) rowSize() int {
	return entryHead + entryTail + 5*store.MaxUintSize + len(it.ID) + len(it.Kind) + len(it.Resource) + len(it.Payload)
}

func (it *item) appendFields(row []byte) []byte {
	row = store.AppendUints(row, it.After)
	row = store.AppendBytes(store.AppendBytes(store.AppendBytes(row, it.ID), it.Kind), it.Resource)
	row = store.AppendOptional(store.AppendOptional(row, it.IfVersion), it.Deadline)
	return store.AppendBytes(row, it.Payload)
}

// readItem shares no memory with fields.
func readItem(stamp uint64, fields []byte) *item {
	f := store.Read(fields)
	return &item{Op: wire.Op{
		Stamp: stamp, After: f.Uint(), ID: f.Text(), Kind: f.Text(), Resource: f.Text(),
		IfVersion: f.Optional(), Deadline: f.Optional(), Payload: bytes.Clone(f.Bytes()),
	}}
}

// entrySeed ties checksums to the outbox, so that nothing in a payload can pass for an entry.
func entrySeed(identity [16]byte) uint32 { return binary.BigEndian.Uint32(identity[:]) }

func (o *outbox) appendToQueue(items []*item) {
	for len(items) > 0 {
		n, size := 1, items[0].rowSize()
		for ; n < len(items) && size+items[n].rowSize() <= maxRun; n++ {
			size += items[n].rowSize()
		}
		row := o.tx.Buffer(size)
		for _, it := range items[:n] {
			start := len(row)
			row = it.appendFields(append(binary.BigEndian.AppendUint64(row, it.Stamp), 0, 0, 0, 0))
			binary.BigEndian.PutUint32(row[start+8:], uint32(len(row)-start-entryHead))
			row = binary.BigEndian.AppendUint32(row, store.Checksum(entrySeed(o.identity), row[start:]))
		}
		o.tx.Rows(queueTable).Put(stampKey(items[n-1].Stamp), row)
		items = items[n:]
	}
}

// nextEntry finds the first intact entry in row with a stamp up to limit,
// passing over damaged bytes.
func nextEntry(row []byte, seed uint32, limit uint64) (stamp uint64, fields, rest []byte) {
	for ; len(row) >= entryHead+entryTail; row = row[1:] {
		stamp, size := binary.BigEndian.Uint64(row), uint64(binary.BigEndian.Uint32(row[8:]))
		if stamp == 0 || stamp > limit || size == 0 || size > uint64(len(row)-entryHead-entryTail) {
			continue
		}
		if end := entryHead + size; store.Checksum(seed, row[:end]) == binary.BigEndian.Uint32(row[end:]) {
			return stamp, row[entryHead:end], row[end+entryTail:]
		}
	}
	return 0, nil, nil
}

// readQueue calls fn with the pending operations whose stamps are above after,
// up to upTo, until fn returns false. upTo is the stamp of one.
func readQueue(tx *store.Tx, after, upTo uint64, fn func(*item) bool) {
	st := getState(tx)
	after = max(after, st.settled)
	cancels := tx.Rows(cancelTable)
	anyCancelled := cancels.Scan(nil, func(_, _ []byte) bool { return false }) != nil
	more := after < upTo
	give := func(items ...*item) {
		for _, it := range items {
			if more = more && it.Stamp <= upTo; more {
				it.Cancel = it.standIn || anyCancelled && cancels.Get(stampKey(it.Stamp)) != nil
				after = it.Stamp
				more = fn(it) && after < upTo
			}
		}
	}
	if !more {
		return
	}
	tx.Rows(queueTable).ScanUnchecked(stampKey(after+1), func(_, row []byte) bool {
		for more {
			stamp, fields, rest := nextEntry(row, entrySeed(st.identity), st.last)
			if row = rest; fields == nil {
				break
			}
			if stamp > after {
				it := readItem(stamp, fields)
				if it.After > after {
					give(standIns(tx, after, it.After)...)
				}
				give(it)
			}
		}
		return more
	})
	if more {
		give(standIns(tx, after, upTo)...)
	}
}

// standIns replaces operations whose entries are damaged, from the index. Each
// goes out with its ID and stamp, cancelled. So the receiver's answer says whether
// it had run, it cannot run later, and those behind it are not blocked.
func standIns(tx *store.Tx, after, upTo uint64) (items []*item) {
	tx.Ledger().Scan(nil, func(id, row []byte) bool {
		if r, _ := readIndexHead(row); r.stamp > after && r.stamp <= upTo {
			op := wire.Op{ID: string(id), Kind: r.kind, Stamp: r.stamp}
			items = append(items, &item{Op: op, fingerprint: r.fingerprint, standIn: true})
		}
		return true
	})
	slices.SortFunc(items, func(a, b *item) int { return cmp.Compare(a.Stamp, b.Stamp) })
	for _, it := range items {
		it.After, after = after, it.Stamp
	}
	if after != upTo {
		store.Damage("the operation with stamp %d is in neither the queue nor the index", upTo)
	}
	return items
}

// readSome returns pending operations as readQueue does, until they cost limit bytes.
func (s *Sender) readSome(after, upTo uint64, limit int) (items []*item, err error) {
	err = s.store.View(context.Background(), func(tx *store.Tx) error {
		readQueue(tx, after, upTo, func(it *item) bool {
			items, limit = append(items, it), limit-it.cost()
			return limit > 0
		})
		return nil
	})
	return items, err
}

// trim removes the rows of a table whose stamps are settled.
func (o *outbox) trim(table store.TableID) {
	var keys [][]byte
	end := stampKey(o.settled)
	o.tx.Rows(table).ScanUnchecked(nil, func(key, _ []byte) bool {
		if bytes.Compare(key, end) > 0 {
			return false
		}
		keys = append(keys, key)
		return true
	})
	o.tx.Rows(table).DeleteAll(keys)
}

// oldestOnly has load make sure of the one operation that [Status] shows.
const oldestOnly = 1

// load adds about limit bytes to the window from the queue, as far as there is room.
func (s *Sender) load(limit int) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	s.mu.Lock()
	after, upTo, room := s.window.loaded, s.stored.last, s.window.room()
	enough := limit == oldestOnly && len(s.window.items) > 0
	s.mu.Unlock()
	if after >= upTo || room <= 0 || enough {
		return nil
	}
	items, err := s.readSome(after, upTo, min(limit, room))
	for _, it := range items {
		if it.standIn {
			s.log.Error("an entry of the outbox is damaged", "file", s.store.Path, "id", it.ID)
		} else {
			it.fingerprint = it.Fingerprint()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.window.extend(items)
	s.statusChanged()
	return err
}
