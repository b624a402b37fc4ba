package wire

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A layout says where each field of a struct goes. The CBOR library decodes
// what is written by it, so it follows that library's rules to the letter.
type layout struct {
	fields   []field           // those that are sent, in the order of writing
	byKey    map[string]*field // by encoded key
	toArray  bool              // the fields form an array, not a map
	dropped  []droppedField
	pointers []field // embedded pointers that must not arrive nil, innermost first
	invalid  error   // about a tag that cannot be followed
}

func (b shapeBuilder) layout(t reflect.Type) layout {
	var l layout
	if marker, ok := t.FieldByName("_"); ok {
		options := strings.Split(marker.Tag.Get("cbor"), ",")[1:]
		l.toArray = slices.Contains(options, "toarray")
		if slices.Contains(options, "toindefarray") {
			l.invalid = fmt.Errorf("%s has the option toindefarray, which is not deterministic: use toarray", t)
		}
	}
	if isOpaque(t) {
		l.dropUnexported(field{}, t, wouldArriveEmpty(t))
	}
	level := l.add(b, field{}, t)
	seen := map[reflect.Type]bool{t: true}
	for len(level) > 0 {
		level = l.flatten(b, level, seen)
	}
	l.pointers = slices.DeleteFunc(l.pointers, func(pointer field) bool {
		declared := t.FieldByIndex(pointer.index)
		hasFields := slices.ContainsFunc(l.fields, func(f field) bool { return pointer.contains(&f) })
		return !hasFields && (!declared.IsExported() || !holdsDataToSend(declared))
	})
	slices.Reverse(l.pointers)
	l.resolveKeys()
	return l
}

// add takes in the fields of t, which lies at parent, and returns the structs that t embeds.
func (l *layout) add(b shapeBuilder, parent field, t reflect.Type) (embedded []field) {
	for f := range t.Fields() {
		tag := tagOf(f)
		if tag == "-" || !f.IsExported() && !embedsStruct(f) {
			continue
		}
		options := strings.Split(tag, ",")
		key, options := options[0], options[1:]
		added := parent.child(field{name: f.Name, index: f.Index, shape: b.shape(f.Type), tagged: tag != ""})
		if embedsStruct(f) && key == "" {
			embedded = append(embedded, added)
			l.dropUnsentData(added, f)
			continue
		}
		key = cmp.Or(key, f.Name)
		added.key = appendString(nil, majorText, key)
		if slices.Contains(options, "keyasint") {
			n, err := strconv.Atoi(key)
			if err != nil {
				l.invalid = at(added.name, fmt.Errorf("its key %q is not an integer: give it one, or remove keyasint", key))
			}
			added.key = appendInt(nil, int64(n))
		} else if !utf8.ValidString(key) {
			l.invalid = at(added.name, fmt.Errorf("its key %q is not valid UTF-8: change the tag", key))
		}
		added.omitEmpty = slices.Contains(options, "omitempty")
		added.omitZero = slices.Contains(options, "omitzero")
		l.fields = append(l.fields, added)
	}
	return embedded
}

// flatten takes in the fields of the structs embedded at one depth, and returns those of the next.
func (l *layout) flatten(b shapeBuilder, level []field, seen map[reflect.Type]bool) (next []field) {
	count := map[reflect.Type]int{}
	for _, embedded := range level {
		count[pointee(embedded.shape.typ)]++
	}
	for _, embedded := range level {
		t := pointee(embedded.shape.typ)
		if seen[t] || count[t] > 1 {
			if !isOpaque(t) {
				l.drop(embedded, fmt.Errorf("it would not be sent, because %s is embedded more than once: give it a key with a cbor tag", t))
			}
			continue
		}
		seen[t] = true
		if embedded.shape.typ.Kind() == reflect.Pointer {
			l.pointers = append(l.pointers, embedded)
		}
		next = append(next, l.add(b, embedded, t)...)
	}
	return next
}

// dropUnsentData covers an embedded struct whose value lies in unexported fields.
func (l *layout) dropUnsentData(embedded field, f reflect.StructField) {
	t := pointee(f.Type)
	if !holdsDataToSend(f) {
		return
	}
	if marshalerOf(t) != nil {
		l.dropUnexported(embedded, t, fmt.Errorf("it would not be sent, because the methods of an embedded %s are not used here: make it a named field", t))
	} else if isOpaque(t) {
		l.dropUnexported(embedded, t, wouldArriveEmpty(t))
	}
}

func (l *layout) dropUnexported(parent field, t reflect.Type, reason error) {
	for f := range t.Fields() {
		hasOwnFields := embedsStruct(f) && (f.IsExported() || !isOpaque(pointee(f.Type)))
		if !hasOwnFields && !f.IsExported() && tagOf(f) != "-" {
			l.drop(parent.child(field{index: f.Index}), reason)
		}
	}
}

func (l *layout) drop(f field, reason error) {
	l.dropped = append(l.dropped, droppedField{f, reason})
}

// resolveKeys gives each key to the shallowest field that wants it, and among
// those to the one with a tag. If that leaves several, none gets it.
func (l *layout) resolveKeys() {
	candidates := l.fields
	l.fields = nil
	rivals := map[string][]field{}
	for _, f := range candidates {
		rivals[string(f.key)] = append(rivals[string(f.key)], f)
	}
	for _, f := range candidates {
		others := rivals[string(f.key)]
		i := slices.IndexFunc(others, func(other field) bool { return !slices.Equal(other.index, f.index) && !f.outranks(&other) })
		if i < 0 {
			l.fields = append(l.fields, f)
		} else {
			l.drop(f, fmt.Errorf("it would not be sent, because %s has the same key: give one of them another with a cbor tag", others[i].name))
		}
	}
	if l.toArray {
		slices.SortFunc(l.fields, func(a, b field) int { return slices.Compare(a.index, b.index) })
		return
	}
	slices.SortFunc(l.fields, func(a, b field) int { return bytes.Compare(a.key, b.key) })
	l.byKey = map[string]*field{}
	for i, f := range l.fields {
		l.byKey[string(f.key)] = &l.fields[i]
	}
}

func (f *field) outranks(other *field) bool {
	if len(f.index) != len(other.index) {
		return len(f.index) < len(other.index)
	}
	return f.tagged && !other.tagged
}

func wouldArriveEmpty(t reflect.Type) error {
	return fmt.Errorf("%s would arrive empty, because it has no exported field: export one, or give it MarshalText and UnmarshalText", t)
}
