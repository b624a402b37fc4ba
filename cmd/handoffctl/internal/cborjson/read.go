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
		p           parser
		problems    []error
		line, total int
	)
	in := bufio.NewScanner(decoded(r))
	in.Buffer(nil, maxText)
	for len(problems) < maxReported && in.Scan() {
		if line++; len(trimSpace(in.Bytes())) == 0 {
			continue
		}
		payload, err := p.convert(in.Bytes(), wire.MaxPayload)
		if err != nil {
			problems = append(problems, fmt.Errorf("line %d: %w", line, err))
			continue
		}
		payloads, lines, total = append(payloads, payload), append(lines, line), total+len(payload)
		if len(payloads) > maxLines || total > maxTotal {
			return nil, nil, fmt.Errorf("line %d: an outbox holds at most %d operations and %d GiB; split the file", line, maxLines, maxTotal>>30)
		}
	}
	if err = in.Err(); errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("line %d: %w", line+1, errLong)
	}
	if err = errors.Join(append(problems, err)...); err != nil {
		return nil, nil, err
	}
	return payloads, lines, nil
}
