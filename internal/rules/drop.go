package rules

// A DropNote is what an outbox remembers of a file that it has dropped. A file's
// name gives only its first stamp, so without the note the sender could not tell
// what is missing from the folder unless it read every file.
type DropNote struct {
	First, Last uint64 // stamps
	Size        int64
}

// A Span is the operations with stamps above After, up to Last.
type Span struct{ After, Last uint64 }

// IsEmpty reports whether the span holds no stamp.
func (s Span) IsEmpty() bool { return s.After >= s.Last }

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
// covers (D12). sizes has the size of each file in the folder, by its first stamp.
func Uncovered(notes []DropNote, sizes map[uint64]int64, receipt uint64) (missing []Span) {
	for _, note := range notes {
		// Cancelling makes a file longer, so only a shorter one is known to be spoilt.
		if note.Last > receipt && sizes[note.First] < note.Size {
			missing = append(missing, Span{After: note.First - 1, Last: note.Last})
		}
	}
	return missing
}
