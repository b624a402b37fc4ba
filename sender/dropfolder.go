package sender

import (
	"cmp"
	"slices"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// A dropFolder is what a sender knows of its own drop files: one listing, and its changes
// since. Nobody else adds any, so it lacks none, though the receiver may have taken some.
type dropFolder struct {
	listed       []endpoint.DropFile // without the changes since
	receipt      uint64
	dropAllAgain bool // a file was set aside, or the notes are incomplete (D3)
	listAgain    bool // a change has failed part way, so this may be wrong

	// noted are the files that the outbox has notes of, in order. Their spans do not overlap.
	noted []rules.DropNote
	// strays are the others, by name, which a crash or a restored outbox has left, with
	// their pieces, or which have just been published. The span of one that has yet to be
	// read reaches to the highest stamp.
	strays map[string]rules.DropNote
}

func newDropFolder(listed []endpoint.DropFile, receipt uint64, state rules.State, notes []rules.DropNote) *dropFolder {
	f := &dropFolder{listed: listed, receipt: receipt, dropAllAgain: !state.NotesAreComplete(notes), strays: map[string]rules.DropNote{}}
	for _, file := range listed {
		if file.Bad {
			f.dropAllAgain = true
			continue
		}
		span := rules.Span{After: max(file.Stamp, 1) - 1, Last: wire.MaxInt}
		f.strays[file.Name] = rules.DropNote{Span: span, Name: file.Name, Size: file.Size}
	}
	for _, note := range notes {
		if file, found := f.strays[note.Name]; found && file.Size == note.Size {
			f.noted = append(f.noted, note)
			delete(f.strays, note.Name)
		}
	}
	return f
}

// endingAbove returns the index of the first noted file whose last stamp is above this one.
func (f *dropFolder) endingAbove(stamp uint64) int {
	i, _ := slices.BinarySearchFunc(f.noted, stamp+1, func(note rules.DropNote, last uint64) int { return cmp.Compare(note.Last, last) })
	return i
}

// note puts notes in place of those that end in their span. The files of the
// latter become strays, and it returns their names.
func (f *dropFolder) note(span rules.Span, notes []rules.DropNote) (replaced []string) {
	from, to := f.endingAbove(span.After), f.endingAbove(span.Last)
	for _, old := range f.noted[from:to] {
		if !slices.ContainsFunc(notes, func(note rules.DropNote) bool { return note.Name == old.Name }) {
			f.strays[old.Name] = old
			replaced = append(replaced, old.Name)
		}
	}
	for _, note := range notes {
		delete(f.strays, note.Name)
	}
	f.noted = slices.Replace(f.noted, from, to, notes...)
	return replaced
}

// holding returns the files that may hold a stamp.
func (f *dropFolder) holding(stamp uint64) (files []rules.DropNote) {
	if i := f.endingAbove(stamp - 1); i < len(f.noted) && f.noted[i].Holds(stamp) {
		files = append(files, f.noted[i])
	}
	for _, stray := range f.strays {
		if stray.Holds(stamp) {
			files = append(files, stray)
		}
	}
	return files
}
