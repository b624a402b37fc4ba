package sender

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/store"
)

// A dropNote is what the outbox remembers of a file that it has dropped. A file's
// name gives only its first stamp, so without the note the sender could not tell
// what is missing from the folder unless it read every file.
type dropNote struct {
	first, last uint64 // stamps
	size        int64
}

// A span is the operations with stamps above after, up to last.
type span struct{ after, last uint64 }

// dropNotePrefix starts the keys of the notes, which are rows of the store's Meta.
var dropNotePrefix = []byte("drop:")

func (o *outbox) noteDrop(note dropNote) {
	key := append(bytes.Clone(dropNotePrefix), stampKey(note.first)...)
	o.tx.Rows(store.Meta).Put(key, store.AppendUints(nil, note.last, uint64(note.size)))
	o.dropped = max(o.dropped, note.last)
}

// forgetDrops makes all that is pending count as not dropped.
func (o *outbox) forgetDrops() {
	var keys [][]byte
	scanDropNotes(o.tx, func(key []byte, _ dropNote) { keys = append(keys, key) })
	o.tx.Rows(store.Meta).DeleteAll(keys)
	o.dropped = 0
}

func scanDropNotes(tx *store.Tx, fn func(key []byte, note dropNote)) {
	tx.Rows(store.Meta).Scan(dropNotePrefix, func(key, row []byte) bool {
		first, isNote := bytes.CutPrefix(key, dropNotePrefix)
		if isNote {
			f := store.Read(row)
			fn(key, dropNote{first: binary.BigEndian.Uint64(first), last: f.Uint(), size: int64(f.Uint())})
		}
		return isNote
	})
}

// readDropNotes returns the notes in order, and whether they reach as far as the
// outbox has dropped. The format allows an outbox to have dropped without them.
func (s *Sender) readDropNotes(ctx context.Context) (notes []dropNote, complete bool, err error) {
	err = s.store.View(ctx, func(tx *store.Tx) error {
		var noted uint64
		scanDropNotes(tx, func(_ []byte, note dropNote) {
			notes = append(notes, note)
			noted = max(noted, note.last)
		})
		complete = noted == getState(tx).dropped
		return nil
	})
	return notes, complete, err
}

// uncovered returns the work that was dropped, and that neither the files nor the receipt cover.
func uncovered(notes []dropNote, files []endpoint.DropFile, receipt uint64) (missing []span) {
	sizes := map[uint64]int64{}
	for _, f := range files {
		sizes[f.Stamp] = max(sizes[f.Stamp], f.Size)
	}
	for _, note := range notes {
		// Cancelling makes a file longer, so only a shorter one is known to be spoilt.
		if note.last > receipt && sizes[note.first] < note.size {
			missing = append(missing, span{note.first - 1, note.last})
		}
	}
	return missing
}
