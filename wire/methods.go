package wire

import (
	"encoding"
	"reflect"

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
	decodesItself := m.unmarshalCBOR || m.unmarshalBinary && mayBeBytes || unmarshalText && mayBeText
	encodesItself := m.marshaler != nil
	m.paired = encodesItself && decodesItself
	m.custom = encodesItself || decodesItself || form == formTag
	if encodesItself && form == formStruct {
		m.siblings = b.siblings(t, m.marshaler)
	}
	return m
}

// siblings returns the fields of t that a promoted method of the marshaler would leave out.
func (b shapeBuilder) siblings(t, marshaler reflect.Type) []field {
	providers := 0
	for f := range t.Fields() {
		if f.Anonymous && implements(pointee(f.Type), marshaler) {
			providers++
		}
	}
	if providers == 0 {
		return nil
	}
	var siblings []field
	for f := range t.Fields() {
		sibling := field{name: f.Name, index: f.Index}
		inner := pointee(f.Type)
		if providers == 1 && f.Anonymous && implements(inner, marshaler) {
			siblings = append(siblings, b.siblingsWithin(sibling, inner)...)
		} else if holdsDataToSend(f) {
			sibling.shape = b.shape(f.Type)
			siblings = append(siblings, sibling)
		}
	}
	return siblings
}

// siblingsWithin covers an embedded type that has the method only by embedding in turn.
func (b shapeBuilder) siblingsWithin(embedded field, inner reflect.Type) []field {
	var siblings []field
	for _, sibling := range b.shape(inner).siblings {
		siblings = append(siblings, embedded.child(sibling))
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
