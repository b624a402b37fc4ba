package cborjson

import (
	"encoding/json/jsontext"
	"fmt"
	"io"
	"math/big"
	"strconv"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/wire"
)

// An InexactError is a number that conversion would change, as it was written.
type InexactError string

func (e InexactError) Error() string {
	return fmt.Sprintf("the number %.40s would not arrive as it is written", string(e))
}

// ReadExact is [Read] for text that may not be meant as JSON. It fails with an
// [InexactError] where a number would lose something.
//
// A number that stands alone may be a hash or a version, so it must keep its
// spelling. One in an array or object is surely a number, and must keep its value.
func ReadExact(r io.Reader) (cbor.RawMessage, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	p := parser{refuseRounding: true}
	body, err := p.convert(text, wire.MaxPayload)
	if err != nil || jsontext.Value(text).Kind() != '0' {
		return body, err
	}
	written := string(trimSpace(text))
	if shown, _ := ToJSON(body); shown != written {
		return nil, InexactError(written)
	}
	return body, nil
}

// keepsDigits reports whether f, which was parsed from text, has all its digits.
// Programs print a float either in its shortest form or to a fixed precision.
func keepsDigits(f float64, text string) bool {
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	digits := strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
	shortest := strconv.FormatFloat(f, 'e', -1, 64)
	fixed := strconv.FormatFloat(f, 'e', len(digits)-1, 64)
	return sameDecimal(text, shortest) || sameDecimal(text, fixed)
}

func sameDecimal(a, b string) bool {
	x, okX := new(big.Rat).SetString(a)
	y, okY := new(big.Rat).SetString(b)
	return okX && okY && x.Cmp(y) == 0
}
