package wire

import (
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// The CBOR library gives every map in an any one type. As map[any]any it cannot
// become JSON, and as map[string]any it cannot hold other keys. So it is
// decoded as the first, and changed to the second where its keys allow.

// useTextKeys changes the maps in every any that v holds. It returns false if it
// has given up on a cycle, which v can only have held before it was decoded into.
func useTextKeys(v reflect.Value, s *shape, steps int) bool {
	if steps == maxSteps {
		return false
	}
	if s.paired || s.unmarshalCBOR {
		return true
	}
	switch s.form {
	case formAny, formTag:
		if changed := withTextKeys(v.Interface(), steps); changed != nil {
			v.Set(reflect.ValueOf(changed))
		}
	case formPointer:
		return v.IsNil() || useTextKeys(v.Elem(), s.elem, steps+1)
	case formList:
		for i := range v.Len() {
			if !useTextKeys(v.Index(i), s.elem, steps+1) {
				return false
			}
		}
	case formMap:
		return useTextKeysInValues(v, s, steps)
	case formStruct:
		for i := range s.fields {
			value, reachable := s.fields[i].in(v)
			if reachable && !useTextKeys(value, s.fields[i].shape, steps+1) {
				return false
			}
		}
	default:
	}
	return true
}

// useTextKeysInValues fills a new map, since an entry under a key with NaN cannot be replaced.
func useTextKeysInValues(v reflect.Value, s *shape, steps int) bool {
	if v.Len() == 0 {
		return true
	}
	changed := reflect.MakeMapWithSize(s.typ, v.Len())
	key, value := reflect.New(s.key.typ).Elem(), reflect.New(s.elem.typ).Elem()
	for next := v.MapRange(); next.Next(); {
		key.SetIterKey(next)
		value.SetIterValue(next)
		if !useTextKeys(value, s.elem, steps+1) {
			return false
		}
		changed.SetMapIndex(key, value)
	}
	v.Set(changed)
	return true
}

func withTextKeys(v any, steps int) any {
	if steps == maxSteps {
		return v
	}
	switch v := v.(type) {
	case []any:
		for i := range v {
			v[i] = withTextKeys(v[i], steps+1)
		}
	case cbor.Tag:
		return cbor.Tag{Number: v.Number, Content: withTextKeys(v.Content, steps+1)}
	case map[any]any:
		for key := range v {
			if _, isText := key.(string); !isText {
				return rekeyed[any](v, steps)
			}
		}
		return rekeyed[string](v, steps)
	}
	return v
}

func rekeyed[K comparable](entries map[any]any, steps int) map[K]any {
	changed := make(map[K]any, len(entries))
	for key, value := range entries {
		typedKey, _ := key.(K) // fails only for a nil key, which the zero any stands for
		changed[typedKey] = withTextKeys(value, steps+1)
	}
	return changed
}
