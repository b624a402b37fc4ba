package bolt

import (
	"context"

	"golang.org/x/sys/unix"
)

// ReleaseMemory takes a file of the store's own out of the process's resident memory.
// Its pages stay in the system's cache, and are mapped again as they are read.
func (d *db) ReleaseMemory() {
	if d.shared {
		return
	}
	// A failure leaves all as it was.
	_ = d.read(context.Background(), func(t *tx) error { return unix.Madvise(mapped(t.native), unix.MADV_DONTNEED) })
}
