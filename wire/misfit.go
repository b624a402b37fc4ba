package wire

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/localhandoff/handoff/internal/null"
)

// The CBOR library does not name an unknown field, and silently pads or cuts a
// value to fit a Go array. This file finds both, by walking a value beside its type.

// A fault tests one value against its type, which is nil for an unknown field.
type fault func(value item, t reflect.Type) bool

func unknownField(_ item, t reflect.Type) bool { return t == nil }

func wrongLength(value item, t reflect.Type) bool {
	if t == nil || t.Kind() != reflect.Array {
		return false
	}
	if value.major() == majorBytes {
		content, _ := value.content()
		return len(content) != t.Len()
	}
	var items []item
	return lenientValue.Unmarshal(value, &items) == nil && len(items) != t.Len()
}

// misfit returns the path of the first part of value that has the fault.
func misfit(value item, t reflect.Type, has fault) (path string, found bool) {
	if t == nil {
		return "", has(value, nil)
	}
	if t = plain(t); t == nil || value == nil || null.Is(value) {
		return "", false
	}
	for value.major() == majorTag {
		_, value = value.head()
	}
	if has(value, t) {
		return "", true
	}
	parts := partsOf(value)
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		var partType reflect.Type
		switch t.Kind() {
		case reflect.Struct:
			partType = fieldType(t, name, value.major() == majorArray)
		case reflect.Array, reflect.Slice, reflect.Map:
			partType = t.Elem()
		default:
			return "", false
		}
		if path, found := misfit(parts[name], partType, has); found {
			return strings.TrimSuffix(name+"."+path, "."), true
		}
	}
	return "", false
}

// partsOf splits an array by index, or a map by key.
func partsOf(value item) map[string]item {
	parts := map[string]item{}
	var list []item
	var pairs map[any]item
	if value.major() == majorArray && lenientValue.Unmarshal(value, &list) == nil {
		for i, part := range list {
			parts[fmt.Sprint(i)] = part
		}
	} else if value.major() == majorMap && lenientValue.Unmarshal(value, &pairs) == nil {
		for key, part := range pairs {
			parts[fmt.Sprint(key)] = part
		}
	}
	return parts
}

// fieldType returns the type of the struct's field with that key or index, or nil.
func fieldType(t reflect.Type, key string, byIndex bool) reflect.Type {
	index := 0
	for _, field := range reflect.VisibleFields(t) {
		tag := tagOf(field)
		name, _, _ := strings.Cut(tag, ",")
		if !field.IsExported() || tag == "-" || field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct {
			continue
		}
		if byIndex && fmt.Sprint(index) == key || !byIndex && cmp.Or(name, field.Name) == key {
			return field.Type
		}
		index++
	}
	return nil
}
