package wire

import (
	"encoding"
	"reflect"
	"slices"

	"github.com/fxamacker/cbor/v2"
)

// methods says how a type takes part in its own encoding and decoding.
type methods struct {
	marshaler       reflect.Type // the interface that encodes it, or nil
	unmarshalCBOR   bool
	unmarshalBinary bool
	// custom means that only decoding a value shows how it arrives.
	custom bool
	// paired means that one method reads what another writes. Such a type
	// decides for itself what a value consists of.
	paired bool
	// siblings are the fields beside an embedded type that has the marshaler.
	// Go promotes its method to the struct, and that method knows nothing of them.
	siblings []field
}

var (
	cborMarshaler   = reflect.TypeFor[cbor.Marshaler]()
	binaryMarshaler = reflect.TypeFor[encoding.BinaryMarshaler]()
	textMarshaler   = reflect.TypeFor[encoding.TextMarshaler]()
)

func (b shapeBuilder) methods(t reflect.Type, form form) methods {
	m := methods{
		marshaler:       marshalerOf(t),
		unmarshalCBOR:   implements(t, reflect.TypeFor[cbor.Unmarshaler]()),
		unmarshalBinary: implements(t, reflect.TypeFor[encoding.BinaryUnmarshaler]()),
	}
	unmarshalText := implements(t, reflect.TypeFor[encoding.TextUnmarshaler]())
	var mayBeBytes, mayBeText bool
	switch m.marshaler {
	case cborMarshaler:
		mayBeBytes, mayBeText = true, true
	case binaryMarshaler:
		mayBeBytes = true
	case textMarshaler:
		mayBeText = true
	default:
		mayBeBytes, mayBeText = form == formBytes, form == formText
	}
	decodesBytes := m.unmarshalBinary && mayBeBytes
	decodesText := unmarshalText && mayBeText
	decodesItself := m.unmarshalCBOR || decodesBytes || decodesText
	encodesItself := m.marshaler != nil
	m.paired = encodesItself && decodesItself
	m.custom = encodesItself || decodesItself || form == formTag
	if encodesItself {
		m.siblings = b.siblings(t, m.marshaler)
	}
	return m
}

// siblings returns the fields of t that a promoted method of the marshaler would
// leave out. The embedded type may in turn have the method only by embedding,
// so outer lists the structs that lead to t.
func (b shapeBuilder) siblings(t, marshaler reflect.Type, outer ...reflect.Type) []field {
	if t.Kind() != reflect.Struct || slices.Contains(outer, t) {
		return nil
	}
	provides := func(f reflect.StructField) bool { return f.Anonymous && implements(pointee(f.Type), marshaler) }
	providers := 0
	for f := range t.Fields() {
		if provides(f) {
			providers++
		}
	}
	if providers == 0 {
		return nil
	}
	var siblings []field
	for f := range t.Fields() {
		own := field{name: f.Name, index: f.Index}
		if providers == 1 && provides(f) {
			for _, inner := range b.siblings(pointee(f.Type), marshaler, append(outer, t)...) {
				siblings = append(siblings, own.child(inner))
			}
		} else if holdsDataToSend(f) {
			own.shape = b.shape(f.Type)
			siblings = append(siblings, own)
		}
	}
	return siblings
}

// marshalerOf follows the CBOR library's order of preference.
func marshalerOf(t reflect.Type) reflect.Type {
	for _, marshaler := range []reflect.Type{cborMarshaler, binaryMarshaler, textMarshaler} {
		if implements(t, marshaler) {
			return marshaler
		}
	}
	return nil
}

// implements counts methods with either kind of receiver.
func implements(t, iface reflect.Type) bool {
	return reflect.PointerTo(t).Implements(iface)
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
