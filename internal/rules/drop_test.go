package rules_test

import (
	"testing"

	"github.com/localhandoff/handoff/internal/rules"
)

var twoFiles = []rules.DropNote{{First: 1, Last: 10, Size: 100}, {First: 15, Last: 20, Size: 200}}

func TestUncovered(t *testing.T) {
	first := rules.Span{After: 0, Last: 10}
	second := rules.Span{After: 14, Last: 20}
	for _, c := range []struct {
		name    string
		sizes   map[uint64]int64
		receipt uint64
		want    []rules.Span
	}{
		{"D3 both files are there", map[uint64]int64{1: 100, 15: 200}, 0, nil},
		{"D5 a cancellation has made one longer", map[uint64]int64{1: 108, 15: 200}, 0, nil},
		{"D12 one was cut short", map[uint64]int64{1: 99, 15: 200}, 0, []rules.Span{first}},
		{"D12 both are gone", nil, 0, []rules.Span{first, second}},
		{"D12 the receipt stops short of the second's end", nil, 19, []rules.Span{second}},
		{"D12 the receipt covers both", nil, 20, nil},
	} {
		equal(t, c.name, rules.Uncovered(twoFiles, c.sizes, c.receipt), c.want)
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
