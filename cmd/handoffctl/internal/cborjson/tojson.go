package cborjson

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/safetext"
	"github.com/localhandoff/handoff/wire"
)

// These modes have the limits of a payload. Unlike the library's, the decoder
// tells undefined from null. The options are constant and valid.
var (
	noUndefined, _ = cbor.NewSimpleValueRegistryFromDefaults(cbor.WithRejectedSimpleValue(23))
	decoder, _     = cbor.DecOptions{
		DupMapKey: cbor.DupMapKeyEnforcedAPF, SimpleValues: noUndefined, BigIntDec: cbor.BigIntDecodePointer,
		MaxNestedLevels: maxDepth, MaxArrayElements: wire.MaxPayload, MaxMapPairs: wire.MaxPayload,
	}.DecMode()
	diagnoser, _ = cbor.DiagOptions{
		MaxNestedLevels: maxDepth, MaxArrayElements: wire.MaxPayload, MaxMapPairs: wire.MaxPayload,
	}.DiagMode()
)

// ToJSON converts one CBOR item to a line of JSON that is safe to print, or
// says what in it JSON cannot show.
func ToJSON(data []byte) (string, error) {
	var value any
	if err := decoder.Unmarshal(data, &value); err != nil {
		return "", err
	}
	text, err := appendJSON(make([]byte, 0, 2*len(data)), value)
	return safetext.Escape(string(text)), err
}

func appendJSON(text []byte, value any) (_ []byte, err error) {
	switch v := value.(type) {
	case nil:
		return append(text, "null"...), nil
	case bool, uint64, int64, *big.Int:
		return fmt.Append(text, v), nil
	case string:
		return jsontext.AppendQuote(text, v)
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil, fmt.Errorf("it holds the number %v", v)
		}
		return jsontext.AppendFloat(text, v, 64), nil
	case []any:
		text = append(text, '[')
		for _, item := range v {
			if text, err = appendJSON(text, item); err != nil {
				return nil, err
			}
			text = append(text, ',')
		}
		return append(bytes.TrimSuffix(text, []byte(",")), ']'), nil
	case map[any]any:
		return appendObject(text, v)
	case []byte:
		return nil, errors.New("it holds a byte string")
	}
	return nil, errors.New("it holds a tag or a simple value")
}

func appendObject(text []byte, members map[any]any) (_ []byte, err error) {
	names := make([]string, 0, len(members))
	for key := range members {
		name, ok := key.(string)
		if !ok {
			return nil, errors.New("it holds a map key that is not text")
		}
		names = append(names, name)
	}
	slices.Sort(names)
	text = append(text, '{')
	for _, name := range names {
		if text, err = jsontext.AppendQuote(text, name); err == nil {
			text, err = appendJSON(append(text, ':'), members[name])
		}
		if err != nil {
			return nil, err
		}
		text = append(text, ',')
	}
	return append(bytes.TrimSuffix(text, []byte(",")), '}'), nil
}

// Diagnose returns CBOR in diagnostic notation (RFC 8949, section 8), safe to
// print. What is not valid CBOR is shown as its bytes.
func Diagnose(data []byte) string {
	text, err := diagnoser.Diagnose(data)
	if err != nil {
		return fmt.Sprintf("/ not valid CBOR / h'%x'", data)
	}
	return safetext.Escape(text)
}
