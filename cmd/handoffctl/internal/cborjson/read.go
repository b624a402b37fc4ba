package cborjson

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/localhandoff/handoff/wire"
)

const (
	// maxText is the most JSON that is read for one payload.
	maxText = 4 * wire.MaxPayload
	// An outbox takes no more than these, so reading on would only fill memory.
	maxLines = 1_000_000
	maxTotal = 1 << 30

	maxReported = 10 // bad lines
)

var errLong = fmt.Errorf("the JSON is longer than %d MiB", maxText>>20)

// decoded follows a byte-order mark. It repairs no UTF-8, so that the parser can refuse it.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read converts all of r to one payload.
func Read(r io.Reader) (cbor.RawMessage, error) {
	text, err := io.ReadAll(io.LimitReader(decoded(r), maxText+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxText {
		return nil, errLong
	}
	return FromJSON(text, wire.MaxPayload)
}

// ReadLines converts JSON Lines to payloads, and gives the line that each was
// on. It passes over blank lines. The error joins those of the first bad lines.
func ReadLines(r io.Reader) (payloads []cbor.RawMessage, lines []int, err error) {
	var (
		p        parser
		problems []error
		text     []byte
		total    int
	)
	in := bufio.NewReader(decoded(r))
	for line := 1; len(problems) < maxReported; line++ {
		if text, err = readLine(in, text[:0]); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			problems = append(problems, fmt.Errorf("line %d: %w", line, err))
			break
		}
		if len(trimSpace(text)) == 0 {
			continue
		}
		payload, err := p.convert(text, wire.MaxPayload)
		if err != nil {
			problems = append(problems, fmt.Errorf("line %d: %w", line, err))
			continue
		}
		payloads, lines, total = append(payloads, payload), append(lines, line), total+len(payload)
		if len(payloads) > maxLines || total > maxTotal {
			return nil, nil, fmt.Errorf("line %d: an outbox holds at most %d operations and %d GiB; split the file", line, maxLines, maxTotal>>30)
		}
	}
	if len(problems) > 0 {
		return nil, nil, errors.Join(problems...)
	}
	return payloads, lines, nil
}

// readLine appends a line to text. A bufio.Scanner would search a long line
// from its start after each small read, in quadratic time.
func readLine(in *bufio.Reader, text []byte) ([]byte, error) {
	for {
		part, err := in.ReadSlice('\n')
		switch text = append(text, part...); {
		case len(text) > maxText:
			return nil, errLong
		case errors.Is(err, io.EOF) && len(text) > 0:
			return text, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return text, err
		}
	}
}
