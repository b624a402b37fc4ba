package conformance

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/wire"
)

func readVector(v vector) (wire.Message, error) {
	return wire.NewReader(bytes.NewReader(v.Frame)).Read(wire.MaxFrame)
}

// asJSON gives a message, or a field of one, the shape that it has in a vector.
func asJSON(v reflect.Value) any {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		fields := map[string]any{}
		for field, value := range v.Fields() {
			if key, option, _ := strings.Cut(field.Tag.Get("cbor"), ","); option != "omitempty" || !value.IsZero() {
				fields[key] = asJSON(value)
			}
		}
		return fields
	case reflect.Slice:
		if b, ok := v.Interface().([]byte); ok {
			return hex.EncodeToString(b)
		}
		items := []any{}
		for _, item := range v.Seq2() {
			items = append(items, asJSON(item))
		}
		return items
	case reflect.Uint64:
		return float64(v.Uint())
	case reflect.String:
		return v.String()
	default:
		return v.Interface()
	}
}

// F2 to F4.
func TestValidVectors(t *testing.T) {
	for _, v := range vectors("valid") {
		m, err := readVector(v)
		if err != nil {
			t.Errorf("%s (%s): %v", v.Name, v.Rule, err)
			continue
		}
		got := asJSON(reflect.ValueOf(m)).(map[string]any)
		got["type"] = m.Type()
		if !reflect.DeepEqual(got, v.Message) {
			t.Errorf("%s (%s): read %v, want %v", v.Name, v.Rule, got, v.Message)
		}
		if frame, err := wire.Append(nil, m); err != nil || bytes.Equal(frame, v.Frame) != v.Canonical {
			t.Errorf("%s (%s): wrote %x, %v; canonical is %t for %x", v.Name, v.Rule, frame, err, v.Canonical, v.Frame)
		}
	}
}

// F5 to F8.
func TestInvalidVectors(t *testing.T) {
	for _, v := range vectors("invalid") {
		m, err := readVector(v)
		if refusal, ok := errors.AsType[*wire.Error](err); !ok || refusal.Code != v.Error {
			t.Errorf("%s (%s): got %+v, %v; want %s", v.Name, v.Rule, m, err, v.Error)
		}
	}
}
