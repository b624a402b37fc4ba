package wire

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
)

// An inspector reads a well-formed payload beside the shape that it was decoded
// into, and finds what the CBOR library lets pass for a real value: null under
// a tag, a simple value, a time that is no number, an array of another length.
type inspector struct {
	cursor
	refuseUnknown bool // the library refuses an unknown field, but does not name it
	mapInAny      bool // a map was decoded into an any
}

var (
	anyShape  = shapeOf(reflect.TypeFor[any]())
	byteShape = shapeOf(reflect.TypeFor[byte]())

	errUnknownField = errors.New("unknown field")
)

func (in *inspector) value(s *shape) error {
	for s.form == formPointer {
		s = s.elem
	}
	if s.unmarshalCBOR || s.form == formInterface {
		in.skip()
		return nil
	}
	// These keep a tag or a simple value as what it is.
	if s.form == formAny || s.form == formTag {
		s = anyShape
	}
	if in.rest.major() == majorTag {
		if err := in.tags(s); err != nil {
			return err
		}
	}
	switch in.rest.major() {
	case majorArray:
		return in.array(s)
	case majorMap:
		return in.entries(s)
	case majorBytes:
		content, _ := in.next().content()
		if s.unmarshalBinary {
			return nil
		}
		return checkLength(len(content), s)
	case majorSimple:
		return checkSimple(in.next(), s)
	}
	in.skip()
	return nil
}

// tags reads the tags in front of a value.
func (in *inspector) tags(s *shape) error {
	in.rest = in.rest.withoutMagic()
	for in.rest.major() == majorTag {
		var tag uint64
		tag, in.rest = in.rest.head()
		if isNull(in.rest[:1]) && s != anyShape {
			return fmt.Errorf("null under a tag cannot stand for %s", s.typ)
		}
		if tag == tagEpochTime && !in.rest.finite() {
			return errNotATime
		}
	}
	return nil
}

var errNotATime = errors.New("NaN or infinity cannot stand for a time")

func checkSimple(value item, s *shape) error {
	if s.form == formTime && !value.finite() {
		return errNotATime
	}
	if value.unassigned() && s != anyShape {
		n, _ := value.head()
		return fmt.Errorf("the simple value %d cannot stand for %s", n, s.typ)
	}
	return nil
}

func checkLength(length int, s *shape) error {
	if s.typ.Kind() == reflect.Array && length != s.typ.Len() {
		return fmt.Errorf("wrong length for the array %s: %d", s.typ, length)
	}
	return nil
}

func (in *inspector) array(s *shape) error {
	count := in.open()
	i := 0
	for ; in.more(i, count); i++ {
		// An integer is never at fault, and long arrays are mostly of integers.
		if in.rest.major() <= majorNegative {
			_, in.rest = in.rest.head()
			continue
		}
		if err := in.value(elementShape(s, i)); err != nil {
			return at(i, err)
		}
	}
	return checkLength(i, s)
}

func elementShape(s *shape, i int) *shape {
	switch {
	case s.form == formList:
		return s.elem
	case s.form == formBytes:
		return byteShape
	case s.toArray && i < len(s.fields):
		return s.fields[i].shape
	}
	return anyShape
}

func (in *inspector) entries(s *shape) error {
	if s.form == formStruct {
		return in.fields(s)
	}
	keyShape, valueShape := s.key, s.elem
	if s.form != formMap {
		keyShape, valueShape = anyShape, anyShape
		in.mapInAny = true
	}
	count := in.open()
	for i := 0; in.more(i, count); i++ {
		start := in.rest
		if err := in.value(keyShape); err != nil {
			return fmt.Errorf("a key of the map: %w", err)
		}
		key := start[:len(start)-len(in.rest)]
		if err := checkNull(key, keyShape); err != nil {
			return fmt.Errorf("a key of the map: %w", err)
		}
		if err := in.value(valueShape); err != nil {
			return at(keyName(key), err)
		}
	}
	return nil
}

func (in *inspector) fields(s *shape) error {
	count := in.open()
	for i := 0; in.more(i, count); i++ {
		key := in.next()
		f := fieldByKey(s, key, i)
		var err error
		switch {
		case f != nil:
			err = in.value(f.shape)
		case in.refuseUnknown:
			err = errUnknownField
		default:
			in.skip()
		}
		if err != nil {
			return at(keyName(key), err)
		}
	}
	return nil
}

// fieldByKey first tries the field that a Go sender puts at that position.
func fieldByKey(s *shape, key item, position int) *field {
	if position < len(s.fields) && bytes.Equal(s.fields[position].key, key) {
		return &s.fields[position]
	}
	var room [64]byte
	shortest := room[:0]
	switch major := key.major(); major {
	case majorText:
		name, _ := key.content()
		shortest = appendString(shortest, major, name)
	case majorUint, majorNegative:
		n, _ := key.head()
		shortest = appendHead(shortest, major, n)
	}
	return s.byKey[string(shortest)]
}

// checkNull refuses null where the CBOR library would leave a zero that nobody sent.
func checkNull(value item, s *shape) error {
	if !isNull(value.withoutMagic()) || s.form == formPointer || s.typ.Size() == 0 {
		return nil
	}
	var zero []byte
	err := catchPanic(func() (err error) {
		zero, err = valueEncoder.Marshal(reflect.New(s.typ).Interface())
		return err
	})
	if isNull(zero) {
		return nil
	}
	if err != nil && s.unmarshalCBOR {
		return nil // it has no zero to be mistaken for, and its own method took the null
	}
	return fmt.Errorf("null cannot stand for %s", s.typ)
}

// keyName shows an encoded map key as a step of a path.
func keyName(key item) string {
	var decoded any
	if lenientValue.Unmarshal(key, &decoded) != nil || decoded == "" {
		return fmt.Sprintf("(%x)", []byte(key))
	}
	return fmt.Sprint(decoded)
}
