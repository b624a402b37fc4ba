package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/cborjson"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

// maxBatchID leaves room in an ID for the number of any operation of a file.
const maxBatchID = wire.MaxText - len("/1000000")

// rawKind passes payloads and results through as they are.
func rawKind(name string) handoff.Kind[cbor.RawMessage, cbor.RawMessage] {
	return handoff.NewKind[cbor.RawMessage, cbor.RawMessage](name)
}

// A batch is the operations of one send.
type batch struct {
	kind     string
	options  []sender.Option
	payloads []cbor.RawMessage
	ids      []handoff.ID
	isFile   bool
	lines    []int // of each payload in the file
}

func (a *app) readBatch(f sendFlags, kind string, argument []string) (b *batch, err error) {
	b = &batch{kind: kind, options: f.options, isFile: f.lines != "", payloads: make([]cbor.RawMessage, 1)}
	switch {
	case b.isFile:
		var file io.ReadCloser
		if file, err = a.open(f.lines); err == nil {
			defer file.Close()
			b.payloads, b.lines, err = cborjson.ReadLines(file)
		}
	case len(argument) == 0: // an empty RawMessage is null
	case argument[0] == "-":
		b.payloads[0], err = cborjson.Read(a.stdin)
	default:
		b.payloads[0], err = cborjson.Read(strings.NewReader(argument[0]))
	}
	if err == nil && len(f.bytes) > 0 {
		b.payloads[0], err = a.addBytes(b.payloads[0], f.bytes, slices.Contains(argument, "-"))
	}
	b.ids = make([]handoff.ID, len(b.payloads))
	for i := range b.ids {
		switch {
		case f.id == "":
			b.ids[i] = handoff.NewID()
		case b.isFile:
			// Values are counted, not lines, so that blank lines change nothing.
			b.ids[i] = handoff.ID(f.id + "/" + strconv.Itoa(i+1))
		default:
			b.ids[i] = handoff.ID(f.id)
		}
	}
	return b, err
}

// line returns the line of an operation, or 0 if it is not from a file.
func (b *batch) line(i int) int {
	if b.isFile {
		return b.lines[i]
	}
	return 0
}

// A changedError is the index of the first operation whose ID the outbox knows with other content.
type changedError int

func (changedError) Error() string { return handoff.ErrMismatch.Error() }

// enqueue adds all the operations or none.
func (b *batch) enqueue(ctx context.Context, s *sender.Sender) error {
	try := func(payloads []cbor.RawMessage, ids []handoff.ID) error {
		_, err := sender.EnqueueAll(ctx, s, rawKind(b.kind), payloads, append([]sender.Option{sender.WithIDs(ids)}, b.options...)...)
		return err
	}
	err := try(b.payloads, b.ids)
	if !errors.Is(err, handoff.ErrMismatch) {
		return err
	}
	// Enqueueing known IDs adds nothing, and so only compares their content.
	var known batch
	var indexes []int
	for i, id := range b.ids {
		if _, err := s.Get(id); err == nil {
			known.payloads, known.ids, indexes = append(known.payloads, b.payloads[i]), append(known.ids, id), append(indexes, i)
		}
	}
	same := 0
	first := sort.Search(len(indexes), func(i int) bool {
		differs := errors.Is(try(known.payloads[same:i+1], known.ids[same:i+1]), handoff.ErrMismatch)
		if !differs {
			same = i + 1
		}
		return differs
	})
	if first == len(indexes) {
		return err
	}
	return changedError(indexes[first])
}
