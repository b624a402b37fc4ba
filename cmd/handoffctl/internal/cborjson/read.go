package cborjson

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/spread"
	"github.com/localhandoff/handoff/wire"
)

const (
	// maxText is the most JSON that is read for one payload.
	maxText = 4 * wire.MaxPayload
	// An outbox takes no more than these, so reading on would only fill memory.
	maxLines = 1_000_000
	maxTotal = 1 << 30

	maxReported = 10        // bad lines
	blockSize   = 256 << 10 // of lines that are converted together
)

var (
	errLong = fmt.Errorf("the JSON is longer than %d MiB", maxText>>20)
	errForm = errors.New("each line must be one whole JSON value, as jq -c writes it, and end in LF or CRLF")
)

// Read converts all of r to one payload.
func Read(r io.Reader) (cbor.RawMessage, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	return FromJSON(text, wire.MaxPayload)
}

func readText(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(decoded(r), maxText+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxText {
		return nil, errLong
	}
	return text, nil
}

// ReadLines converts JSON Lines to payloads, and gives the line that each was
// on. It passes over blank lines. The error joins those of the first bad lines.
func ReadLines(r io.Reader) (payloads []cbor.RawMessage, lines []int, err error) {
	var problems []error
	in, total := &lineReader{in: bufio.NewReader(decoded(r))}, 0
	for !in.ended && len(problems) < maxReported {
		block := in.next()
		spread.Over(len(block), runtime.GOMAXPROCS(0), func(from, to int) {
			var p parser
			for i := from; i < to; i++ {
				if l := &block[i]; l.err == nil {
					l.data, l.err = p.convert(l.data, wire.MaxPayload)
				}
			}
		})
		for _, l := range block {
			if l.err != nil {
				problems = append(problems, fmt.Errorf("line %d: %w", l.number, l.err))
				continue
			}
			payloads, lines, total = append(payloads, l.data), append(lines, l.number), total+len(l.data)
			if len(payloads) > maxLines || total > maxTotal {
				return nil, nil, fmt.Errorf("line %d: an outbox holds at most %d operations and %d GiB; split the file", l.number, maxLines, maxTotal>>30)
			}
		}
	}
	if len(problems) > 0 {
		return nil, nil, errors.Join(append(problems[:min(len(problems), maxReported)], errForm)...)
	}
	return payloads, lines, nil
}

type line struct {
	number int
	data   []byte // JSON, and then CBOR
	err    error
}

type lineReader struct {
	in     *bufio.Reader
	number int
	ended  bool
}

// next returns about blockSize bytes of the lines that are not blank.
func (r *lineReader) next() (block []line) {
	for size := 0; size < blockSize && !r.ended; {
		text, err := r.readLine()
		r.number, r.ended, size = r.number+1, err != nil, size+len(text)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		if err != nil || len(trimSpace(text)) > 0 {
			block = append(block, line{r.number, text, err})
		}
	}
	return block
}

// readLine has a limit, which ReadBytes lacks. A bufio.Scanner would search a
// long line from its start after each small read, in quadratic time.
func (r *lineReader) readLine() (text []byte, _ error) {
	for {
		part, err := r.in.ReadSlice('\n')
		text = append(text, part...)
		if len(text) > maxText {
			return nil, errLong
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return text, err
		}
	}
}
