// Package cborjson converts between the JSON of scripts and the CBOR of
// payloads. It refuses what would change a value's meaning on the way.
package cborjson

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/wire"
)

const (
	maxDepth = 64 // of any payload
	// maxNumber is the length of the longest number. Conversion takes quadratic time.
	maxNumber = 4096
)

// FromJSON converts one JSON value to deterministic CBOR of at most limit bytes.
func FromJSON(text []byte, limit int) (cbor.RawMessage, error) {
	return new(parser).convert(text, limit)
}

// A parser keeps its buffers from one value to the next.
type parser struct {
	text bytes.Buffer
	in   jsontext.Decoder

	refuseRounding bool // of a number with more digits than a 64-bit float holds
}

func (p *parser) convert(text []byte, limit int) (cbor.RawMessage, error) {
	p.text = *bytes.NewBuffer(text)
	p.in.Reset(&p.text)
	value, err := p.value()
	if err != nil {
		return nil, explain(err)
	}
	if rest := trimSpace(text[p.in.InputOffset():]); len(rest) > 0 {
		return nil, fmt.Errorf("text follows the JSON value: %.20q", rest)
	}
	return wire.Marshal(value, limit)
}

func trimSpace(text []byte) []byte { return bytes.Trim(text, " \t\r\n") }

func explain(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("there is no JSON value")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON value is not complete")
	case isSyntax && errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the key %q is given twice", syntax.JSONPointer.LastToken())
	case isSyntax:
		return fmt.Errorf("bad JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
	}
	return err
}

func (p *parser) value() (any, error) {
	token, err := p.in.ReadToken()
	if err != nil {
		return nil, err
	}
	if p.in.StackDepth() > maxDepth {
		return nil, fmt.Errorf("the value is nested more than %d deep", maxDepth)
	}
	switch token.Kind() {
	case '{':
		return p.object()
	case '[':
		return p.array()
	case '"':
		return token.String(), nil
	case '0':
		return p.number(token.String())
	case 'n':
		return nil, nil
	}
	return token.Bool(), nil
}

func (p *parser) object() (any, error) {
	members := map[string]any{}
	for {
		token, err := p.in.ReadToken()
		if err != nil || token.Kind() == '}' {
			return members, err
		}
		key := token.String() // the next read ends the token's life
		members[key], err = p.value()
		if err != nil {
			return nil, err
		}
	}
}

func (p *parser) array() (any, error) {
	items := []any{}
	for p.in.PeekKind() != ']' {
		item, err := p.value()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := p.in.ReadToken()
	return items, err
}

// number makes an integer of every whole number within 64 bits, however it is
// spelled: JSON tools turn 1 into 1.0 and back as they please, and a receiver
// takes an integer for a float but not the reverse.
func (p *parser) number(text string) (any, error) {
	if len(text) > maxNumber {
		return nil, fmt.Errorf("the number %.20s... is longer than %d characters", text, maxNumber)
	}
	if !strings.ContainsAny(text, ".eE") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n, nil
		}
		n, _ := new(big.Int).SetString(text, 10)
		return n, nil
	}
	if digits, _, _ := strings.Cut(strings.ToLower(text), "e"); strings.Trim(digits, "-.0") == "" {
		return 0, nil
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || f == 0 {
		return nil, fmt.Errorf("the number %.40s is out of the range of a 64-bit float", text)
	}
	if f == math.Trunc(f) && math.Abs(f) <= 1<<64 {
		if exact, ok := new(big.Rat).SetString(text); ok && exact.IsInt() && exact.Num().BitLen() <= 64 {
			return exact.Num(), nil
		}
	}
	if p.refuseRounding && !keepsDigits(f, text) {
		return nil, InexactError(text)
	}
	return f, nil
}
