package wire

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"
)

// A writer encodes a payload, and refuses any part that would not arrive equal.
//
// Wherever the CBOR library's bytes arrive equal, it must write those very
// bytes, because stores keep their fingerprints. It does not call the library
// for the whole value, which would drop data without a word, and overflow the
// stack on a cycle.
type writer struct {
	out   []byte
	limit int
	mode  mode
	depth int // of arrays and maps
	steps int // of every kind, from the top down to the present value

	depthUnknown bool         // out holds nesting that depth did not count
	spans        []span       // of the maps that are being written
	library      bytes.Buffer // for what the CBOR library encodes
}

// A mode says what will become of the bytes that are being written.
type mode int

const (
	forType       mode = iota // they are decoded into the value's own type
	forAny                    // they are decoded into an any
	forRoundTrip              // an enclosing value is checked by decoding it
	forComparison             // they are only compared: see [writer.equal]
)

// maxSteps ends a cycle that has no array or map in it.
const maxSteps = 16 * maxDepth

var errTooDeep = fmt.Errorf("it is nested more than %d deep, or contains itself: flatten it, or refer to its parts by ID", maxDepth)

func (w *writer) write(v reflect.Value, s *shape) (err error) {
	if w.steps == maxSteps {
		return errTooDeep
	}
	w.steps++
	if s.custom {
		err = w.custom(v, s)
	} else {
		err = w.content(v, s)
	}
	w.steps--
	return err
}

// content writes v without regard to its type's methods.
func (w *writer) content(v reflect.Value, s *shape) error {
	switch s.form {
	case formBool:
		w.out = appendBool(w.out, v.Bool())
	case formInt:
		w.out = appendInt(w.out, v.Int())
	case formUint:
		w.out = appendHead(w.out, majorUint, v.Uint())
	case formFloat:
		w.float(v.Float())
	case formText:
		return w.text(v.String())
	case formBytes, formList, formMap:
		if v.Kind() != reflect.Array && v.IsNil() && w.mode != forComparison {
			return w.null()
		}
		return w.collection(v, s)
	case formStruct:
		return w.structure(v, s)
	case formPointer:
		return w.pointer(v, s)
	case formAny, formInterface:
		return w.dynamic(v, s)
	case formTime:
		t, _ := reflect.TypeAssert[time.Time](v)
		if t.IsZero() {
			return w.null()
		}
		return w.time(t)
	case formBigInt:
		return w.byLibrary(v)
	case formTag:
		return w.tag(v)
	case formUnsupported:
		if w.mode == forComparison && v.IsZero() {
			return w.null()
		}
		return fmt.Errorf(`%s cannot be encoded: use another type, or tag the field cbor:"-"`, s.typ)
	}
	return nil
}

func (w *writer) null() error {
	w.out = append(w.out, cborNull)
	return nil
}

func (w *writer) float(x float64) {
	if w.mode == forComparison && x == 0 {
		x = 0 // the two zeros are equal
	}
	w.out = appendFloat(w.out, x)
}

func (w *writer) text(s string) error {
	if !utf8.ValidString(s) {
		return errors.New("the text is not valid UTF-8: send it as []byte")
	}
	w.out = appendString(w.out, majorText, s)
	return nil
}

func (w *writer) time(t time.Time) (err error) {
	w.out, err = appendTime(w.out, t)
	return err
}

// collection writes a slice, an array or a map. A nil one comes out empty.
func (w *writer) collection(v reflect.Value, s *shape) error {
	switch {
	case s.form == formMap:
		return w.entries(v, s)
	case s.form == formList:
		return w.list(v, s)
	case v.Kind() == reflect.Slice || v.CanAddr():
		w.out = appendString(w.out, majorBytes, v.Bytes())
	default:
		w.out = appendString(w.out, majorBytes, addressOf(v).Elem().Bytes())
	}
	return nil
}

func (w *writer) list(v reflect.Value, s *shape) error {
	if err := w.open(majorArray, v.Len()); err != nil {
		return err
	}
	for i := range v.Len() {
		if err := w.part(v.Index(i), s.elem); err != nil {
			return at(i, err)
		}
	}
	w.depth--
	return nil
}

// open begins an array or a map. The caller lowers the depth at its end.
func (w *writer) open(major byte, count int) error {
	if w.depth == maxDepth {
		return errTooDeep
	}
	w.depth++
	w.out = appendHead(w.out, major, uint64(count))
	return nil
}

// part writes a member of an array or a map. It stops at the limit, since a
// small value that shares its parts can have an enormous encoding.
func (w *writer) part(v reflect.Value, s *shape) error {
	if len(w.out) > w.limit {
		return fmt.Errorf("the encoding has passed the limit of %d bytes: send less at a time", w.limit)
	}
	return w.write(v, s)
}

// pointer keeps null for a nil pointer, so the value behind any other must be written another way.
func (w *writer) pointer(v reflect.Value, s *shape) error {
	if v.IsNil() {
		return w.null()
	}
	start := len(w.out)
	if err := w.write(v.Elem(), s.elem); err != nil {
		return err
	}
	if !isNull(w.out[start:]) {
		return nil
	}
	w.out = w.out[:start]
	form := s.elem.form
	switch {
	case form == formTime:
		return w.time(time.Time{})
	case !s.elem.custom && (form == formBytes || form == formList || form == formMap):
		return w.collection(v.Elem(), s.elem)
	}
	return fmt.Errorf("the pointer would arrive nil, because its %s is encoded as null: make it nil, or send the difference in a bool", s.elem.typ)
}

// dynamic writes the value in an interface.
func (w *writer) dynamic(v reflect.Value, s *shape) error {
	if v.IsNil() {
		return w.null()
	}
	inner := v.Elem()
	outer := w.mode
	if s.form == formAny {
		w.mode = forAny
	} else if w.mode == forType {
		return fmt.Errorf("the interface %s cannot be decoded again, because the type in it is not sent: use a concrete type", s.typ)
	}
	err := w.write(inner, shapeOf(inner.Type()))
	w.mode = outer
	return err
}

func (w *writer) tag(v reflect.Value) error {
	tag, _ := reflect.TypeAssert[cbor.Tag](v)
	if tag.Number == 0 && tag.Content == nil {
		return w.null()
	}
	w.out = appendHead(w.out, majorTag, tag.Number)
	content := v.FieldByName("Content")
	return w.write(content, shapeOf(content.Type()))
}

// byLibrary writes a big integer, or a value that encodes itself.
func (w *writer) byLibrary(v reflect.Value) error {
	w.library.Reset()
	err := valueEncoder.MarshalToBuffer(addressOf(v).Interface(), &w.library)
	w.out = append(w.out, w.library.Bytes()...)
	return err
}

// addressOf returns a pointer to v, or else to a copy of it.
func addressOf(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v.Addr()
	}
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	return pointer
}
