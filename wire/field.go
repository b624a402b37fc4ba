package wire

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// A field belongs to a struct, or to one that it embeds.
type field struct {
	name  string // its Go selector, such as "Base.ID"
	index []int
	shape *shape // nil if it is unexported

	key                         []byte // encoded
	tagged, omitEmpty, omitZero bool
}

// A droppedField has no place in the encoding, so it arrives equal only if it is zero.
type droppedField struct {
	field
	reason error
}

// child returns a field of the embedded struct f as a field of the outer struct.
func (f field) child(inner field) field {
	inner.name = strings.Trim(f.name+"."+inner.name, ".")
	inner.index = slices.Concat(f.index, inner.index)
	return inner
}

func (f *field) contains(inner *field) bool {
	return len(inner.index) > len(f.index) && slices.Equal(inner.index[:len(f.index)], f.index)
}

// in returns the field's value in a struct, or false if a nil embedded pointer is in the way.
func (f *field) in(v reflect.Value) (reflect.Value, bool) {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				return reflect.Value{}, false
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v, true
}

// inOrZero is like in, but takes the fields behind a nil embedded pointer to be zero.
func (f *field) inOrZero(v reflect.Value) reflect.Value {
	if value, reachable := f.in(v); reachable {
		return value
	}
	return reflect.Zero(f.shape.typ)
}

// isOpaque reports whether the struct t has no exported field, not even by embedding.
func isOpaque(t reflect.Type) bool {
	structs := []reflect.Type{t}
	for i := 0; i < len(structs); i++ {
		for f := range structs[i].Fields() {
			if f.IsExported() && (!embedsStruct(f) || tagOf(f) != "") {
				return false
			}
			if embedsStruct(f) && !slices.Contains(structs, pointee(f.Type)) {
				structs = append(structs, pointee(f.Type))
			}
		}
	}
	return true
}

// holdsDataToSend reports whether an app expects f to arrive. A lock is not data.
func holdsDataToSend(f reflect.StructField) bool {
	t := pointee(f.Type)
	if tagOf(f) == "-" || t.PkgPath() == "sync" {
		return false
	}
	return f.IsExported() || embedsStruct(f) && !isOpaque(t)
}

func embedsStruct(f reflect.StructField) bool {
	return f.Anonymous && pointee(f.Type).Kind() == reflect.Struct
}

func tagOf(f reflect.StructField) string {
	return cmp.Or(f.Tag.Get("cbor"), f.Tag.Get("json"))
}
