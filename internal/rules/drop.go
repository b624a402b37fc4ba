package rules

import (
	"slices"

	"github.com/localhandoff/handoff/wire"
)

const (
	// DropBytes is how much of the queue goes into a file, besides its last operation.
	// That is far below the limit, to keep memory low.
	DropBytes = 4 << 20

	// New work takes the newest files along once there are mergeAt in a row that are
	// small. So a sender that often leaves a little has few files to list.
	smallFileBytes = 1 << 20
	mergeAt        = 16

	// Cancelling cuts a file into about this many pieces, of at least leastPieceBytes.
	piecesOfFile    = 16
	leastPieceBytes = 16 << 10
)

// A DropNote is what an outbox remembers of a file that it has dropped. A file's name
// gives only its first stamp, so without the note the sender would have to read every
// file to tell what is in the folder.
type DropNote struct {
	Span // the operations in the file
	Name string
	Size int64
	Cut  bool // it is one of the [Pieces] of a larger file
}

// NotesAreComplete reports whether the notes reach as far as the outbox has dropped.
// The format allows an outbox to have dropped without them.
func (s *State) NotesAreComplete(notes []DropNote) bool {
	var noted uint64
	for _, note := range notes {
		noted = max(noted, note.Last)
	}
	return noted == s.Dropped
}

// Uncovered returns the work that was dropped, and that neither a file nor the receipt
// covers (D12). found has the notes of the files that are in the folder, in order.
func (s *State) Uncovered(found []DropNote, receipt uint64) (missing []Span) {
	covered := max(s.Settled, receipt)
	for _, note := range found {
		if note.After > covered {
			missing = append(missing, Span{After: covered, Last: note.After})
		}
		covered = max(covered, note.Last)
	}
	if s.Dropped > covered {
		missing = append(missing, Span{After: covered, Last: s.Dropped})
	}
	return missing
}

// NextDrop returns the work that is in no file yet, with that of any small files which
// it should replace (D3). found is as for [State.Uncovered].
func (s *State) NextDrop(found []DropNote) Span {
	fresh := Span{After: s.Dropped, Last: s.Last}
	if fresh.IsEmpty() {
		return fresh
	}
	merged := fresh
	count := 0
	for _, note := range slices.Backward(found) {
		// Merging pieces would only make the next cancellation cut them again.
		if note.Last != merged.After || note.Size >= smallFileBytes || note.Cut {
			break
		}
		merged.After = note.After
		count++
	}
	if count < mergeAt {
		return fresh
	}
	return merged
}

// Pieces cuts up the operations of a file in which one is being cancelled (D5). Each
// further cancellation then rewrites only a piece.
func Pieces(ops []*wire.Op, fileSize int64) (pieces [][]*wire.Op) {
	const frameOverhead = 64
	limit := int(max(fileSize/piecesOfFile, leastPieceBytes))
	first, bytes := 0, 0
	for i, op := range ops {
		size := len(op.ID) + len(op.Kind) + len(op.Resource) + len(op.Payload) + frameOverhead
		if i > first && bytes+size > limit {
			pieces = append(pieces, ops[first:i])
			first, bytes = i, 0
		}
		bytes += size
	}
	return append(pieces, ops[first:])
}
