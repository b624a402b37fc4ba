package rules_test

import (
	"slices"
	"testing"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

func note(after, last uint64, size int64) rules.DropNote {
	return rules.DropNote{After: after, Last: last, Size: size}
}

var twoFiles = []rules.DropNote{note(0, 10, 100), note(10, 20, 200)}

func TestUncovered(t *testing.T) {
	for _, c := range []struct {
		name             string
		found            []rules.DropNote
		settled, receipt uint64
		want             []rules.Span
	}{
		{"D3 both files are there", twoFiles, 0, 0, nil},
		{"D12 the first is gone", twoFiles[1:], 0, 0, []rules.Span{{After: 0, Last: 10}}},
		{"D12 the second is gone", twoFiles[:1], 0, 0, []rules.Span{{After: 10, Last: 20}}},
		{"D12 neighbours that are gone make one span", nil, 0, 0, []rules.Span{{After: 0, Last: 20}}},
		{"D12 both sides of one are gone", []rules.DropNote{note(5, 8, 1)}, 2, 0, []rules.Span{{After: 2, Last: 5}, {After: 8, Last: 20}}},
		{"D12 the receipt stops short of the end", nil, 0, 19, []rules.Span{{After: 19, Last: 20}}},
		{"D12 the receipt covers both", nil, 0, 20, nil},
		{"D12 the receipt is beyond a file that is still there", twoFiles[:1], 0, 20, nil},
	} {
		state := rules.State{Settled: c.settled, Dropped: 20}
		equal(t, c.name, state.Uncovered(c.found, c.receipt), c.want)
	}
}

func TestNextDrop(t *testing.T) {
	small := func(after, last uint64) (notes []rules.DropNote) {
		for ; after < last; after++ {
			notes = append(notes, note(after, after+1, 100))
		}
		return notes
	}
	large := []rules.DropNote{note(0, 80, 1<<20)}
	for _, c := range []struct {
		name      string
		found     []rules.DropNote
		last      uint64
		wantAfter uint64
	}{
		{"D3 a few small files stay", small(85, 100), 101, 100},
		{"D3 many are merged", small(84, 100), 101, 84},
		{"D3 but not without new work", small(84, 100), 100, 100},
		{"D3 a large file stays", append(large, small(80, 100)...), 101, 80},
		{"D5 a piece stays", append([]rules.DropNote{{Last: 80, Cut: true}}, small(80, 100)...), 101, 80},
		{"D3 what the receiver has taken is not dropped again", small(50, 99), 101, 100},
	} {
		state := rules.State{Dropped: 100, Last: c.last}
		equal(t, c.name, state.NextDrop(c.found), rules.Span{After: c.wantAfter, Last: c.last})
	}
}

func TestPieces(t *testing.T) {
	const kib = 1 << 10
	for _, c := range []struct {
		name        string
		sizes, want []int
	}{
		{"D5 a small file stays whole", []int{kib, kib, kib}, []int{3}},
		{"D5 a large operation is alone", []int{kib, kib, 900 * kib, kib}, []int{2, 1, 1}},
		{"D5 pieces have a least size", slices.Repeat([]int{5 * kib}, 7), []int{3, 3, 1}},
		{"D5 a large file makes few pieces", slices.Repeat([]int{4 * kib}, 1024), append(slices.Repeat([]int{63}, 16), 16)},
	} {
		var ops []*wire.Op
		var fileSize int64
		for _, size := range c.sizes {
			ops = append(ops, &wire.Op{Payload: make([]byte, size)})
			fileSize += int64(size)
		}
		var counts []int
		for _, piece := range rules.Pieces(ops, fileSize) {
			counts = append(counts, len(piece))
		}
		equal(t, c.name, counts, c.want)
	}
}

func TestNotesAreComplete(t *testing.T) {
	for _, c := range []struct {
		name    string
		notes   []rules.DropNote
		dropped uint64
		want    bool
	}{
		{"D12 nothing was dropped", nil, 0, true},
		{"D12 the notes reach as far as was dropped", twoFiles, 20, true},
		{"D12 there are no notes", nil, 20, false},
		{"D12 the notes stop short", twoFiles, 21, false},
		{"D12 the notes go too far", twoFiles, 10, false},
	} {
		state := rules.State{Dropped: c.dropped}
		equal(t, c.name, state.NotesAreComplete(c.notes), c.want)
	}
}
