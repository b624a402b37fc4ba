package wire

import (
	"math"
	"unicode/utf8"
)

// messageFields reads a message's fields from its entries. A key is only looked at by the
// types that define it, so to the others it is unknown.
//
// The CBOR library converts between types more freely than the protocol allows (it takes
// an array of integers for bytes, and drops unknown tags), so each method checks the
// item's type before it takes the value. It gives the zero value for an absent one.
type messageFields struct {
	entries []entry
	// err gets the first value that is missing or of the wrong type. It is a pointer
	// because returning a field would move the entries to the heap.
	err *error
}

// A namedItem is an item, with the key that errors give for it.
type namedItem struct {
	key string
	item
}

func (f *messageFields) optional(key string) namedItem {
	for i := range f.entries {
		if string(f.entries[i].key) == key {
			return namedItem{key, f.entries[i].value}
		}
	}
	return namedItem{key: key}
}

func (f *messageFields) has(key string) bool { return f.optional(key).item != nil }

func (f *messageFields) required(key string) namedItem {
	v := f.optional(key)
	if v.item == nil {
		f.fail(key, "present")
	}
	return v
}

// refuse does nothing after the first time.
func (f *messageFields) refuse(code, format string, args ...any) {
	if *f.err == nil {
		*f.err = Errorf(code, format, args...)
	}
}

func (f *messageFields) fail(key, want string) { f.refuse(BadMessage, "%s must be %s", key, want) }

func (f *messageFields) uint(v namedItem) uint64 {
	switch {
	case v.item == nil:
		return 0
	case v.major() == majorUint:
		if n, _ := v.head(); n <= MaxInt {
			return n
		}
	case v.float():
		var x float64
		err := messageDecoder.Unmarshal(v.item, &x)
		isWhole := x == math.Trunc(x)
		if err == nil && isWhole && x >= 0 && x <= MaxInt {
			return uint64(x)
		}
	}
	f.fail(v.key, "an integer from 0 to 2^53 - 1")
	return 0
}

func (f *messageFields) uintOrNil(v namedItem) *uint64 {
	if v.item == nil {
		return nil
	}
	return new(f.uint(v))
}

func (f *messageFields) bool(v namedItem) bool {
	if v.item == nil {
		return false
	}
	if v.item[0] != cborFalse && v.item[0] != cborTrue {
		f.fail(v.key, "true or false")
	}
	return v.item[0] == cborTrue
}

func (f *messageFields) bytes(v namedItem) []byte {
	it := v.item
	if it == nil {
		return nil
	}
	if it.major() == majorTag {
		if tag, rest := it.head(); tag == tagUint8Array {
			it = rest
		}
	}
	if it.major() == majorBytes {
		if b, ok := it.content(); ok {
			return b
		}
	}
	f.fail(v.key, "a byte string")
	return nil
}

// utf8 is [messageFields.text] without a copy.
func (f *messageFields) utf8(v namedItem) []byte {
	if v.item == nil {
		return nil
	}
	if v.major() != majorText {
		f.fail(v.key, "text")
		return nil
	}
	b, ok := v.content()
	if !ok || !utf8.Valid(b) {
		f.refuse(BadFrame, "%s is not valid UTF-8", v.key)
	}
	return b
}

func (f *messageFields) text(v namedItem) string { return string(f.utf8(v)) }

func (f *messageFields) array(v namedItem) (elements []namedItem) {
	if v.item == nil {
		return nil
	}
	var items []item
	if v.major() != majorArray || messageDecoder.Unmarshal(v.item, &items) != nil {
		f.fail(v.key, "an array")
	}
	elements = make([]namedItem, 0, len(items))
	for _, it := range items {
		if it == nil {
			f.fail(v.key, "an array without nulls")
			return nil
		}
		elements = append(elements, namedItem{v.key, it})
	}
	return elements
}

func (f *messageFields) texts(v namedItem) (texts []string) {
	for _, element := range f.array(v) {
		texts = append(texts, f.text(element))
	}
	return texts
}
