package wire

import (
	"math/big"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// A shape is all that encoding and decoding need to know about one Go type.
type shape struct {
	typ  reflect.Type
	form form
	key  *shape // of a map
	elem *shape // of a list, a map or a pointer
	// hasIsZero is false for a pointer, since only a nil one may be left out.
	hasIsZero bool
	// needsInspection means that the CBOR library may fit even ordinary items into it
	// wrongly. It has a Go array, a map or an any somewhere in it.
	needsInspection bool

	layout
	methods
}

// A form says how a type is encoded if it has no method for that.
type form int

const (
	formUnsupported form = iota
	formBool
	formInt
	formUint
	formFloat
	formText
	formBytes
	formList
	formMap
	formStruct
	formPointer
	formAny
	formInterface // one with methods
	formTime
	formBigInt
	formTag
)

var knownShapes sync.Map // reflect.Type -> *shape

func shapeOf(t reflect.Type) *shape {
	if known, ok := knownShapes.Load(t); ok {
		return known.(*shape)
	}
	built := shapeBuilder{}
	s := built.shape(t)
	for _, each := range built {
		each.needsInspection = holdsLooseType(each, map[*shape]bool{})
	}
	for typ, finished := range built {
		knownShapes.Store(typ, finished)
	}
	return s
}

// A shapeBuilder holds shapes until all are finished, since a type may contain itself.
type shapeBuilder map[reflect.Type]*shape

func (b shapeBuilder) shape(t reflect.Type) *shape {
	if s := b[t]; s != nil {
		return s
	}
	s := &shape{typ: t, form: formOf(t), hasIsZero: implements(t, reflect.TypeFor[zeroer]())}
	b[t] = s
	switch s.form {
	case formTime, formBigInt:
		return s // the CBOR library ignores their methods
	case formList, formPointer:
		s.elem = b.shape(t.Elem())
	case formMap:
		s.key = b.shape(t.Key())
		s.elem = b.shape(t.Elem())
	case formStruct:
		s.layout = b.layout(t)
	default:
	}
	s.methods = b.methods(t, s.form)
	return s
}

func holdsLooseType(s *shape, seen map[*shape]bool) bool {
	if s == nil || seen[s] {
		return false
	}
	seen[s] = true
	if s.typ.Kind() == reflect.Array || s.form == formMap || s.form == formAny || s.form == formTag {
		return true
	}
	return holdsLooseType(s.elem, seen) || slices.ContainsFunc(s.fields, func(f field) bool { return holdsLooseType(f.shape, seen) })
}

func formOf(t reflect.Type) form {
	switch t {
	case reflect.TypeFor[time.Time]():
		return formTime
	case reflect.TypeFor[big.Int]():
		return formBigInt
	case reflect.TypeFor[cbor.Tag]():
		return formTag
	}
	switch t.Kind() {
	case reflect.Bool:
		return formBool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return formInt
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return formUint
	case reflect.Float32, reflect.Float64:
		return formFloat
	case reflect.String:
		return formText
	case reflect.Slice, reflect.Array:
		if t.Elem().Kind() == reflect.Uint8 {
			return formBytes
		}
		return formList
	case reflect.Map:
		return formMap
	case reflect.Struct:
		return formStruct
	case reflect.Pointer:
		return formPointer
	case reflect.Interface:
		if t.NumMethod() == 0 {
			return formAny
		}
		return formInterface
	default:
		return formUnsupported
	}
}
