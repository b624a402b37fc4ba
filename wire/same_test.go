package wire_test

import (
	"cmp"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/wire"
)

// same is the equality of docs/payloads.md, written without the code under test.
func same(sent, got reflect.Value) bool {
	switch sent.Type() {
	case reflect.TypeFor[time.Time]():
		return sameTime(sent.Interface().(time.Time), got.Interface().(time.Time))
	case reflect.TypeFor[big.Int]():
		return new(sent.Interface().(big.Int)).Cmp(new(got.Interface().(big.Int))) == 0
	case reflect.TypeFor[netip.Addr](), reflect.TypeFor[Secret]():
		return sent.Equal(got)
	}
	switch sent.Kind() {
	case reflect.Float32, reflect.Float64:
		return sent.Float() == got.Float() || math.IsNaN(sent.Float()) && math.IsNaN(got.Float())
	case reflect.Pointer:
		return sent.IsNil() == got.IsNil() && (sent.IsNil() || same(sent.Elem(), got.Elem()))
	case reflect.Slice, reflect.Array:
		return sameElements(sent, got)
	case reflect.Map:
		return sameEntries(sent, got)
	case reflect.Struct:
		return sameFields(sent, got)
	case reflect.Interface:
		if sent.Type() == anyType {
			return sameInAny(sent.Interface(), got.Interface())
		}
	default:
	}
	return sent.Equal(got)
}

func sameTime(a, b time.Time) bool {
	_, offsetA := a.Zone()
	_, offsetB := b.Zone()
	return a.Equal(b) && (offsetA == offsetB || a.IsZero())
}

func sameElements(sent, got reflect.Value) bool {
	if sent.Len() != got.Len() {
		return false
	}
	for i := range sent.Len() {
		if !same(sent.Index(i), got.Index(i)) {
			return false
		}
	}
	return true
}

func sameEntries(sent, got reflect.Value) bool {
	for key, value := range sent.Seq2() {
		matches := func(other reflect.Value) bool { return same(key, other) && same(value, got.MapIndex(other)) }
		if !slices.ContainsFunc(got.MapKeys(), matches) {
			return false
		}
	}
	return sent.Len() == got.Len()
}

func sameFields(sent, got reflect.Value) bool {
	for f, value := range sent.Fields() {
		skipped := cmp.Or(f.Tag.Get("cbor"), f.Tag.Get("json")) == "-" || !f.IsExported() && !f.Anonymous
		if !skipped && !same(value, got.FieldByIndex(f.Index)) {
			return false
		}
	}
	return true
}

// sameInAny requires that the value that was sent can be had again from what arrived.
func sameInAny(sent, got any) bool {
	if sent == nil {
		return got == nil
	}
	if got == nil {
		// Decoding would turn nil into any zero value at all.
		data, err := releasedEncoder.Marshal(sent)
		if err != nil || !wire.IsNull(data) {
			return false
		}
	}
	again := reflect.New(reflect.TypeOf(sent))
	data, err := releasedEncoder.Marshal(got)
	if err != nil || releasedDecoder.Unmarshal(data, again.Interface()) != nil {
		return false
	}
	return same(reflect.ValueOf(sent), again.Elem())
}

// These have the settings of the builds that used the CBOR library alone. Their bytes are in stores.
var releasedEncoder, releasedDecoder = func() (cbor.EncMode, cbor.DecMode) {
	options := cbor.CoreDetEncOptions()
	options.Time = cbor.TimeRFC3339Nano
	options.TextMarshaler = cbor.TextMarshalerTextString
	encoder, _ := options.EncMode()
	decoder, _ := cbor.DecOptions{
		DupMapKey:         cbor.DupMapKeyEnforcedAPF,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		TextUnmarshaler:   cbor.TextUnmarshalerTextString,
	}.DecMode()
	return encoder, decoder
}()
