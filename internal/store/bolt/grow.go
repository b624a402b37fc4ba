package bolt

const (
	growPiece = 64 << 10
	maxGrowth = 1 << 20
)

var zeros [growPiece]byte

// growAhead writes zeros beyond the store's pages, for this commit's sync to take
// along. bbolt would leave a hole there, and each commit that reached into it would
// also have to sync the file system's record of new blocks. docs/performance.md has
// what that gains.
func (d *db) growAhead(t *tx) {
	used := t.native.Size()
	step := min(max(used/4, growPiece), maxGrowth)
	d.bolt.AllocSize = int(step)
	wanted := min(step/2, int64(2*t.usage.Bytes)+growPiece/2)
	if !fillsAhead || d.filled-used >= wanted {
		return
	}
	// The write lock is held, and no page at or beyond used belongs to any transaction yet.
	d.filled = max(d.filled, used)
	for end := d.filled + step; d.filled < end; {
		n, err := d.file.WriteAt(zeros[:growPiece-d.filled%growPiece], d.filled)
		if err != nil {
			return // if the commit needs the room, it meets the same error
		}
		d.filled += int64(n)
	}
}
