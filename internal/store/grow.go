package store

const (
	growPiece = 64 << 10
	maxGrowth = 1 << 20
)

var zeros [growPiece]byte

// growAhead writes zeros beyond the store's pages, for this commit's sync to take
// along. bbolt would leave a hole there, and each commit that reached into it
// would also have to sync the file system's record of new blocks.
func (s *Store) growAhead(tx *Tx) {
	used := tx.Bolt.Size()
	step := min(max(used/4, growPiece), maxGrowth)
	s.db.AllocSize = int(step)
	if !fillsAhead || s.written-used >= min(step/2, int64(2*tx.bytes)+growPiece/2) {
		return
	}
	// The write lock is held, and no page at or beyond used belongs to any transaction yet.
	from := max(s.written, used)
	for end := from + step; from < end; s.written = from {
		n, err := s.file.WriteAt(zeros[:growPiece-from%growPiece], from)
		if from += int64(n); err != nil {
			return // if the commit needs the room, it meets the same error
		}
	}
}
