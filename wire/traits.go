package wire

import (
	"cmp"
	"encoding"
	"reflect"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// traits say which of the slower checks a payload's type needs.
type traits struct {
	hasArray bool // a Go array can occur in it
	// Only decoding shows whether an irregular value can be decoded: it may hold
	// an interface, a time, a type with an encoding of its own or none, or unusual map keys.
	irregular bool
}

var knownTraits sync.Map // reflect.Type -> traits

func traitsOf(t reflect.Type) traits {
	known, ok := knownTraits.Load(t)
	if !ok {
		var found traits
		found.add(t, map[reflect.Type]bool{})
		known, _ = knownTraits.LoadOrStore(t, found)
	}
	return known.(traits)
}

func (found *traits) add(t reflect.Type, seen map[reflect.Type]bool) {
	if t = plain(t); t == nil {
		found.irregular = true
	}
	if t == nil || seen[t] {
		return
	}
	seen[t] = true
	if t.PkgPath() == reflect.TypeFor[cbor.Tag]().PkgPath() || encodesItself(t) || opaque(t) {
		found.irregular = true
	}
	switch t.Kind() {
	case reflect.Interface:
		found.irregular = true
	case reflect.Map:
		found.irregular = found.irregular || t.Key() != reflect.TypeFor[string]()
		found.add(t.Elem(), seen)
	case reflect.Array, reflect.Slice:
		found.hasArray = found.hasArray || t.Kind() == reflect.Array
		found.add(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			// An embedded pointer may be one that the decoder cannot set.
			found.irregular = found.irregular || field.Anonymous && field.Type.Kind() == reflect.Pointer
			if field.IsExported() || field.Anonymous {
				found.add(field.Type, seen)
			}
		}
	default:
	}
}

// plain strips pointers from t. It returns nil for a type that decodes itself.
func plain(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if implements[cbor.Unmarshaler](t) || implements[encoding.BinaryUnmarshaler](t) || implements[encoding.TextUnmarshaler](t) {
		return nil
	}
	return t
}

func encodesItself(t reflect.Type) bool {
	return implements[cbor.Marshaler](t) || implements[encoding.BinaryMarshaler](t) || implements[encoding.TextMarshaler](t)
}

// opaque reports whether t is a struct that keeps all its data to itself.
func opaque(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.Size() > 0 && !encodesItself(t) &&
		!slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported)
}

// findOpaque returns the type of a part of v that holds data and would be encoded as an empty map.
func findOpaque(v reflect.Value) reflect.Type {
	if !v.IsValid() || v.IsZero() || encodesItself(v.Type()) {
		return nil
	}
	if opaque(v.Type()) {
		return v.Type()
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return findOpaque(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if (field.IsExported() || field.Anonymous) && tagOf(field) != "-" {
				// An embedded struct's hidden fields are like the outer one's own.
				if t := findOpaque(value); t != nil && (!field.Anonymous || t != field.Type) {
					return t
				}
			}
		}
	case reflect.Array, reflect.Slice, reflect.Map:
		if elem := v.Type().Elem(); traitsOf(elem).irregular {
			for _, value := range v.Seq2() {
				if t := findOpaque(value); t != nil {
					return t
				}
			}
		}
	default:
	}
	return nil
}

func tagOf(field reflect.StructField) string {
	return cmp.Or(field.Tag.Get("cbor"), field.Tag.Get("json"))
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}
