package wire

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
)

// custom writes a value whose type has a say in its encoding or decoding. Its
// shape cannot tell how that arrives, so the value is decoded and compared.
func (w *writer) custom(v reflect.Value, s *shape) error {
	switch {
	case w.mode == forComparison:
		return w.customForComparison(v, s)
	case w.mode == forAny && s.marshaler == nil && s.form != formTag:
		return w.content(v, s) // its own decoder will not run
	}
	return catchPanic(func() error {
		start := len(w.out)
		if err := w.unchecked(v, s); err != nil {
			return err
		}
		// The copy keeps the output from a decoder that works in place.
		return w.checkArrival(bytes.Clone(w.out[start:]), v, s)
	})
}

func (w *writer) unchecked(v reflect.Value, s *shape) error {
	if s.marshaler == cborMarshaler || s.form == formTag {
		w.depthUnknown = true
	}
	if s.marshaler != nil {
		return w.byLibrary(v)
	}
	outer := w.mode
	w.mode = forRoundTrip
	err := w.content(v, s)
	w.mode = outer
	return err
}

func (w *writer) checkArrival(data []byte, sent reflect.Value, s *shape) error {
	if w.mode == forRoundTrip {
		return nil
	}
	if w.mode == forAny {
		if err := decodeItem(lenientValue, data, new(any)); err != nil {
			return fmt.Errorf("%s cannot be decoded again into an any (%w): declare the field with that type", s.typ, err)
		}
		if len(s.siblings) == 0 {
			return nil
		}
	}
	got := reflect.New(s.typ).Elem()
	if err := decodeItem(strictValue, data, got.Addr().Interface()); err != nil {
		return fmt.Errorf("%s cannot be decoded again (%w): %s", s.typ, err, remedyForMethods)
	}
	if w.encodesTo(data, got, s) || w.equal(sent, got, s) {
		return nil
	}
	return w.explainDifference(sent, got, s)
}

// encodesTo reports whether got is a value that encodes itself wholly, and to data.
// That needs no second look at the value sent, which may have changed by now.
func (w *writer) encodesTo(data []byte, got reflect.Value, s *shape) bool {
	if !s.paired || len(s.siblings) > 0 || s.typ == bigFloat {
		return false
	}
	again, err := w.comparisonBytes(got, s)
	return err == nil && bytes.Equal(again, data)
}

const remedyForMethods = "give it a Marshal method and the matching Unmarshal method, with a pointer receiver, that reads all of it back"

func (w *writer) explainDifference(sent, got reflect.Value, s *shape) error {
	if f := w.firstDifference(sent, got, s.siblings); f != nil {
		return at(f.name, fmt.Errorf("it would be lost, because %s has the encoding methods of a type that it embeds: make that a named field", s.typ))
	}
	if s.typ == bigFloat {
		return errors.New("a big.Float is read back at 64 bits of precision, which would change this one: send a big.Rat or a float64")
	}
	if s.paired && w.encodingVaries(sent, s) {
		return nil // its bytes prove nothing, and it has decoded without an error
	}
	err := fmt.Errorf("%s would arrive changed: %s", s.typ, remedyForMethods)
	if f := w.firstDifference(sent, got, s.fields); f != nil {
		return at(f.name, err)
	}
	return err
}

func (w *writer) firstDifference(a, b reflect.Value, among []field) *field {
	for i := range among {
		f := &among[i]
		if !w.equal(f.inOrZero(a), f.inOrZero(b), f.shape) {
			return f
		}
	}
	return nil
}

// encodingVaries detects a method that writes one value in several ways, as
// one that ranges over a map does. A small map often repeats its order.
func (w *writer) encodingVaries(v reflect.Value, s *shape) bool {
	const tries = 200
	first, _ := w.comparisonBytes(v, s)
	for range min(tries, 1+MaxPayload/(1+len(first))) {
		again, _ := w.comparisonBytes(v, s)
		if !bytes.Equal(first, again) {
			return true
		}
	}
	return false
}

// catchPanic runs an app's method. One that is promoted from a nil embedded pointer panics.
func catchPanic(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("encoding or decoding it panics (%v): if it embeds a pointer or an interface, make that a named field", cause)
		}
	}()
	return call()
}
