package wire

import (
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/internal/null"
)

// Marshal encodes a payload or a result's body, deterministically. It refuses a
// value that takes more than limit bytes, or that could not be decoded again,
// such as one with invalid UTF-8 or a struct that exports nothing.
func Marshal[T any](v T, limit int) ([]byte, error) {
	data, err := valueEncoder.Marshal(v)
	if err != nil {
		return nil, err
	}
	if err := checkSize("its encoding", len(data), limit); err != nil {
		return nil, err
	}
	if traitsOf(reflect.TypeFor[T]()).irregular {
		if t := findOpaque(reflect.ValueOf(v)); t != nil {
			return nil, fmt.Errorf("%s would arrive empty: it has no exported field, and no MarshalText, MarshalBinary or MarshalCBOR", t)
		}
		err = lenientValue.Unmarshal(data, new(T))
	} else if err = lenientValue.Wellformed(data); err == nil && !validText(data) {
		err = errors.New("it holds text that is not valid UTF-8")
	}
	if err != nil {
		return nil, fmt.Errorf("it could not be decoded again: %w", err)
	}
	return data, nil
}

// validText checks the text in a well-formed item whose lengths are all definite.
func validText(rest item) bool {
	for len(rest) > 0 {
		major := rest.major()
		var size uint64
		if size, rest = rest.head(); major == majorBytes || major == majorText {
			if major == majorText && !utf8.Valid(rest[:size]) {
				return false
			}
			rest = rest[size:]
		}
	}
	return true
}

// Unmarshal decodes a payload into the value that v points to. Fields that the
// value lacks are ignored.
func Unmarshal(data []byte, v any) error {
	return unmarshal(lenientValue, data, v)
}

// UnmarshalStrict is like [Unmarshal], but refuses a field that the value
// lacks, and names it.
func UnmarshalStrict(data []byte, v any) error {
	err := unmarshal(strictValue, data, v)
	if _, ok := errors.AsType[*cbor.UnknownFieldError](err); ok {
		if path, found := misfit(data, reflect.TypeOf(v), unknownField); found {
			return fmt.Errorf("unknown field %q", path)
		}
	}
	return err
}

func unmarshal(mode cbor.DecMode, data []byte, v any) error {
	if len(data) == 0 {
		return errors.New("it holds no CBOR item")
	}
	if err := mode.Unmarshal(data, v); err != nil {
		return err
	}
	t := reflect.TypeOf(v)
	if null.Is(data) {
		// The CBOR library leaves a zero, which a handler would take for real.
		if zero, err := valueEncoder.Marshal(reflect.New(t.Elem()).Interface()); err == nil && !null.Is(zero) && t.Elem().Size() > 0 {
			return fmt.Errorf("null cannot stand for %s", t.Elem())
		}
	}
	if traitsOf(t).hasArray {
		if path, found := misfit(data, t, wrongLength); found {
			return fmt.Errorf("wrong length for the array at %q", path)
		}
	}
	return nil
}
