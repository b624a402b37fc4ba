//go:build !windows

package bolt

import (
	"strconv"

	"github.com/localhandoff/handoff/internal/files"
)

// initialMapSize is how much is mapped ahead. That spares commits the remapping that
// waits for every reader, and costs only address space, of which a store takes a small part.
func initialMapSize() int {
	const most = 16 << 20 << (6 * (strconv.IntSize / 64)) // 1 GiB on 64-bit systems, and 16 MiB on 32-bit ones
	return int(min(most, files.AddressSpaceLimit()/256))
}

// fillsAhead turns on [db.growAhead].
const fillsAhead = true

// openFilesStay says whether the system refuses to delete or move a file that bbolt has open.
const openFilesStay = false
