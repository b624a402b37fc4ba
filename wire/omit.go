package wire

import (
	"reflect"
	"slices"

	"github.com/fxamacker/cbor/v2"
)

// omits reports whether to leave a field out. An absent field arrives as zero,
// so one that differs from zero is written whatever its tag says.
func (w *writer) omits(v reflect.Value, f *field) bool {
	if !f.omitEmpty && !f.omitZero || w.mode == forComparison {
		return false
	}
	asked := f.omitEmpty && isEmpty(v, f.shape) || f.omitZero && isZero(v, f.shape)
	return asked && w.equalsZero(v, f.shape)
}

// isEmpty is the CBOR library's test for omitempty.
func isEmpty(v reflect.Value, s *shape) bool {
	switch s.marshaler {
	case binaryMarshaler, textMarshaler:
		return encodesAsEmptyString(v)
	case cborMarshaler:
		if !slices.Contains(emptiableMarshalers, s.typ) {
			return false
		}
	}
	switch s.form {
	case formBytes, formList, formMap:
		return v.Len() == 0
	case formStruct:
		return hasOnlyEmptyFields(v, s)
	case formTime, formBigInt, formTag:
		return false
	default:
		return v.IsZero()
	}
}

// emptiableMarshalers are the only types with MarshalCBOR that omitempty applies to.
var emptiableMarshalers = []reflect.Type{
	reflect.TypeFor[cbor.RawMessage](), reflect.TypeFor[cbor.ByteString](), reflect.TypeFor[cbor.SimpleValue](),
}

// encodesAsEmptyString is false if the method fails, so that writing the field reports it.
func encodesAsEmptyString(v reflect.Value) bool {
	var data []byte
	err := catchPanic(func() (err error) {
		data, err = valueEncoder.Marshal(addressOf(v).Interface())
		return err
	})
	return err == nil && len(data) == 1
}

func hasOnlyEmptyFields(v reflect.Value, s *shape) bool {
	for i := range s.fields {
		f := &s.fields[i]
		value, reachable := f.in(v)
		if s.toArray || !f.omitEmpty || reachable && !isEmpty(value, f.shape) {
			return false
		}
	}
	return true
}

type zeroer interface{ IsZero() bool }

// isZero is the CBOR library's test for omitzero.
func isZero(v reflect.Value, s *shape) bool {
	switch {
	case s.toArray && s.marshaler != cborMarshaler:
		return len(s.fields) == 0
	case !s.hasIsZero:
		return v.IsZero()
	}
	zero := false
	err := catchPanic(func() error {
		zero = addressOf(v).Interface().(zeroer).IsZero()
		return nil
	})
	return err == nil && zero
}
