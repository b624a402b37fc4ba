//go:build !windows

package bolt

import "strconv"

// Mapping ahead costs only address space, and spares commits the remapping that
// waits for every reader: 1 GiB on 64-bit systems and 16 MiB on 32-bit ones.
const initialMapSize = 16 << 20 << (6 * (strconv.IntSize / 64))

// fillsAhead turns on [db.growAhead].
const fillsAhead = true

// openFilesStay says whether the system refuses to delete or move a file that bbolt has open.
const openFilesStay = false
