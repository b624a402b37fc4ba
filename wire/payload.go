package wire

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// writerPool keeps buffers that have grown to fit the app's payloads, so that each is
// allocated once and at its own size. docs/performance.md has what that gains.
var writerPool = sync.Pool{New: func() any { return new(writer) }}

// Marshal encodes a payload or a result's body, deterministically. It refuses a
// value that takes more than limit bytes, or that would not be equal once
// decoded into a T. The error gives the path of the part at fault, the cause
// and the remedy. docs/payloads.md defines "equal".
func Marshal[T any](v T, limit int) ([]byte, error) {
	return marshal(reflect.ValueOf(&v).Elem(), limit)
}

func marshal(v reflect.Value, limit int) ([]byte, error) {
	w := writerPool.Get().(*writer)
	defer writerPool.Put(w)
	*w = writer{limit: limit, out: w.out[:0], spans: w.spans[:0], library: w.library}
	s := shapeOf(v.Type())
	if err := w.write(v, s); err != nil {
		return nil, err
	}
	if err := checkSize("its encoding", len(w.out), limit); err != nil {
		return nil, err
	}
	if err := checkNull(w.out, s); err != nil {
		return nil, fmt.Errorf("it is encoded as null, and %w: put it in a struct", err)
	}
	if w.depthUnknown {
		if err := lenientValue.Wellformed(w.out); err != nil {
			return nil, fmt.Errorf("with what its MarshalCBOR methods and tags add, it cannot be decoded again (%w): flatten it", err)
		}
	}
	return bytes.Clone(w.out), nil
}

// Unmarshal decodes a payload into the value that v points to. Fields that the
// value lacks are ignored. In an any, a map whose keys are all text becomes a
// map[string]any.
func Unmarshal(data []byte, v any) error {
	return unmarshal(lenientValue, data, v)
}

// UnmarshalStrict is like [Unmarshal], but refuses a field that the value
// lacks, and names it.
func UnmarshalStrict(data []byte, v any) error {
	return unmarshal(strictValue, data, v)
}

func unmarshal(decoder cbor.DecMode, data []byte, v any) error {
	if len(data) == 0 {
		return errors.New("it holds no CBOR item")
	}
	if err := decodeItem(decoder, data, v); err != nil {
		return err
	}
	if major := item(data).major(); major < majorTag {
		return nil // it cannot be null, so the shape need not be looked up again
	}
	return checkNull(data, shapeOf(reflect.TypeOf(v).Elem()))
}

// decodeItem decodes a payload or a part of one. It takes null for a zero value.
func decodeItem(decoder cbor.DecMode, data []byte, v any) error {
	if err := decoder.Unmarshal(data, v); err != nil {
		return nameUnknownField(err, data, v)
	}
	target := reflect.ValueOf(v).Elem()
	s := shapeOf(target.Type())
	if !s.needsInspection && item(data).ordinary() {
		return nil // the usual payload, in which an inspector would find nothing
	}
	in := inspector{cursor: cursor{data}}
	if err := in.value(s); err != nil {
		return err
	}
	if in.mapInAny {
		useTextKeys(target, s, 0)
	}
	return nil
}

// nameUnknownField gives the path of an unknown field, and any other error as it is.
func nameUnknownField(err error, data []byte, v any) error {
	if _, unknown := errors.AsType[*cbor.UnknownFieldError](err); !unknown {
		return err
	}
	in := inspector{cursor: cursor{data}, refuseUnknown: true}
	found, ok := errors.AsType[*pathError](in.value(shapeOf(reflect.TypeOf(v))))
	if ok && errors.Is(found, errUnknownField) {
		return fmt.Errorf("unknown field %q", found.path())
	}
	return err
}
