package cborjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"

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
	value, err := plain(value)
	if err != nil {
		return "", err
	}
	return Line(value)
}

// Line returns a Go value as a line of JSON that is safe to print, with no line end.
func Line(value any) (string, error) {
	var text strings.Builder
	out := json.NewEncoder(&text)
	out.SetEscapeHTML(false)
	err := out.Encode(value)
	return safetext.Escape(strings.TrimSuffix(text.String(), "\n")), err
}

// plain returns a decoded value in the types that encoding/json writes unchanged.
func plain(value any) (_ any, err error) {
	switch v := value.(type) {
	case nil, bool, string, uint64, int64, *big.Int:
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil, fmt.Errorf("it holds the number %v", v)
		}
	case []any:
		for i := range v {
			if v[i], err = plain(v[i]); err != nil {
				return nil, err
			}
		}
	case map[any]any:
		members := make(map[string]any, len(v))
		for key, member := range v {
			name, ok := key.(string)
			if !ok {
				return nil, errors.New("it holds a map key that is not text")
			}
			if members[name], err = plain(member); err != nil {
				return nil, err
			}
		}
		return members, nil
	case []byte:
		return nil, errors.New("it holds a byte string")
	default:
		return nil, errors.New("it holds a tag or a simple value")
	}
	return value, nil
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
