package wire

import (
	"bytes"
	"math/big"
	"reflect"
)

// equal is the equality that docs/payloads.md defines. The writer already drops
// exactly what does not count, so it compares what the writer makes of each value.
// Unlike reflect.DeepEqual, that reads nothing which a type guards with its own lock.
func (w *writer) equal(a, b reflect.Value, s *shape) bool {
	first, firstErr := w.comparisonBytes(a, s)
	second, secondErr := w.comparisonBytes(b, s)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// equalsZero takes a nil shape for an unexported field.
func (w *writer) equalsZero(v reflect.Value, s *shape) bool {
	switch {
	case v.IsZero():
		return true
	case s == nil:
		return false
	case !s.custom && (v.Kind() == reflect.Slice || v.Kind() == reflect.Map):
		return v.Len() == 0
	}
	return w.equal(v, reflect.Zero(s.typ), s)
}

func (w *writer) comparisonBytes(v reflect.Value, s *shape) ([]byte, error) {
	// Nothing is omitted here, so the bytes can be many more than the payload's.
	other := writer{mode: forComparison, limit: 16 * MaxPayload, steps: w.steps}
	err := catchPanic(func() error { return other.write(v, s) })
	return other.out, err
}

var bigFloat = reflect.TypeFor[big.Float]()

func (w *writer) customForComparison(v reflect.Value, s *shape) error {
	switch {
	case s.typ == bigFloat:
		// Its own text is the same for numbers that differ.
		return w.text(addressOf(v).Interface().(*big.Float).Text('p', 0))
	case !s.paired:
		return w.content(v, s)
	}
	for i := range s.siblings {
		f := &s.siblings[i]
		if err := w.part(f.inOrZero(v), f.shape); err != nil {
			return err
		}
	}
	err := catchPanic(func() error { return w.byLibrary(v) })
	if err != nil && v.IsZero() {
		return w.null() // a zero that cannot be encoded still equals another
	}
	return err
}
