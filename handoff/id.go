package handoff

import (
	"encoding/binary"
	"sync"
	"uuid"
)

// An ID names one operation of one sending app, across retries and restarts.
// It is 1 to 255 bytes of UTF-8. IDs are stored and logged, so keep personal
// data out of them.
type ID string

// NewID returns a UUIDv7 that is greater than any that it has returned in this
// process. IDs that rise with time are the cheapest to store.
func NewID() ID {
	id := uuid.NewV7()
	// The first half is 48 bits of milliseconds, the version, and 12 bits of a millisecond.
	half := binary.BigEndian.Uint64(id[:])
	tick := nextTick(half>>16<<12 | half&0xfff)
	binary.BigEndian.PutUint64(id[:], tick>>12<<16|half&0xf000|tick&0xfff)
	return ID(id.String())
}

var (
	tickMu   sync.Mutex
	lastTick uint64
)

// nextTick keeps the time in IDs rising when the clock is set back, which [uuid.NewV7] does not.
func nextTick(now uint64) uint64 {
	tickMu.Lock()
	defer tickMu.Unlock()
	lastTick = max(now, lastTick+1)
	return lastTick
}
