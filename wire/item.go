package wire

import (
	"math"
	"unicode/utf8"
)

// An item is one well-formed CBOR value inside a frame, or nil if absent.
//
// The CBOR library converts between types more freely than the protocol allows
// (it takes an array of integers for bytes, and drops unknown tags), so each
// reader below checks the item's type before it takes the value. The readers
// give the zero value for an absent item.
type item []byte

const (
	majorUint     = 0
	majorNegative = 1
	majorBytes    = 2
	majorText     = 3
	majorArray    = 4
	majorMap      = 5
	majorTag      = 6
	majorSimple   = 7 // also floats

	tagEpochTime  = 1
	tagUint8Array = 64
	tagMagic      = 55799

	cborFalse     = 0xf4
	cborTrue      = 0xf5
	cborNull      = 0xf6
	cborUndefined = 0xf7
	cborFloat16   = 0xf9
	cborFloat32   = 0xfa
	cborFloat64   = 0xfb
	cborBreak     = 0xff
)

// isNull reports whether data is null or undefined, which both stand for no value.
func isNull(data []byte) bool {
	return len(data) == 1 && (data[0] == cborNull || data[0] == cborUndefined)
}

// UnmarshalCBOR keeps data, which is part of the frame, so that a payload is not copied.
func (it *item) UnmarshalCBOR(data []byte) error {
	if !isNull(data) {
		*it = data
	}
	return nil
}

func (it item) major() byte { return it[0] >> 5 }

func (it item) indefinite() bool { return it[0]&31 == 31 }

// head splits an item of definite length into its argument and what follows.
func (it item) head() (argument uint64, rest item) {
	info := it[0] & 31
	if info < 24 {
		return uint64(info), it[1:]
	}
	end := 1 + 1<<(info-24)
	for _, b := range it[1:end] {
		argument = argument<<8 | uint64(b)
	}
	return argument, it[end:]
}

// content returns the bytes of a byte or text string.
func (it item) content() ([]byte, bool) {
	if !it.indefinite() {
		_, rest := it.head()
		return rest[:len(rest):len(rest)], true
	}
	if it.major() == majorText {
		var s string
		err := lenientMessage.Unmarshal(it, &s)
		return []byte(s), err == nil
	}
	b := []byte{}
	err := lenientMessage.Unmarshal(it, &b)
	return b, err == nil
}

func (f *fields) fail(key, want string) {
	if f.err == nil {
		f.err = Errorf(BadMessage, "%s must be %s", key, want)
	}
}

func (f *fields) need(key string, it item) item {
	if it == nil {
		f.fail(key, "present")
	}
	return it
}

func (f *fields) uint(key string, it item) uint64 {
	switch {
	case it == nil:
		return 0
	case it.major() == majorUint:
		if n, _ := it.head(); n <= MaxInt {
			return n
		}
	case it.float():
		var x float64
		if lenientMessage.Unmarshal(it, &x) == nil && x >= 0 && x <= MaxInt && x == math.Trunc(x) {
			return uint64(x)
		}
	}
	f.fail(key, "an integer from 0 to 2^53 - 1")
	return 0
}

func (f *fields) optionalUint(key string, it item) *uint64 {
	if it == nil {
		return nil
	}
	return new(f.uint(key, it))
}

func (f *fields) bool(key string, it item) bool {
	if it != nil && it[0] != cborFalse && it[0] != cborTrue {
		f.fail(key, "true or false")
	}
	return it != nil && it[0] == cborTrue
}

func (f *fields) bytes(key string, it item) []byte {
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
	f.fail(key, "a byte string")
	return nil
}

func (f *fields) utf8(key string, it item) []byte {
	if it == nil {
		return nil
	}
	if it.major() != majorText {
		f.fail(key, "text")
		return nil
	}
	b, ok := it.content()
	if f.err == nil && (!ok || !utf8.Valid(b)) {
		f.err = Errorf(BadFrame, "%s is not valid UTF-8", key)
	}
	return b
}

func (f *fields) text(key string, it item) string { return string(f.utf8(key, it)) }

func (f *fields) commonText(key string, it item) string {
	b := f.utf8(key, it)
	if len(b) > MaxText {
		return string(b)
	}
	if string(b) != f.common {
		f.common = string(b)
	}
	return f.common
}

func (f *fields) array(key string, it item) []item {
	if it == nil {
		return nil
	}
	var items []item
	if it.major() != majorArray || lenientMessage.Unmarshal(it, &items) != nil {
		f.fail(key, "an array")
	}
	for _, element := range items {
		if element == nil {
			f.fail(key, "an array without nulls")
		}
	}
	return items
}

func (f *fields) texts(key string, it item) (texts []string) {
	for _, element := range f.array(key, it) {
		texts = append(texts, f.text(key, element))
	}
	return texts
}
