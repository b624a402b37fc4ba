package wire

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
)

// A span locates one entry of a map in the writer's output.
type span struct{ key, value, end int }

// entries writes a map, sorted by its encoded keys.
func (w *writer) entries(v reflect.Value, s *shape) error {
	if err := w.open(majorMap, v.Len()); err != nil {
		return err
	}
	start, first := len(w.out), len(w.spans)
	if err := w.unsortedEntries(v, s); err != nil {
		return err
	}
	spans := w.spans[first:]
	slices.SortFunc(spans, func(a, b span) int { return bytes.Compare(w.keyOf(a), w.keyOf(b)) })
	if err := w.checkKeys(spans, s.key); err != nil {
		return err
	}
	end := len(w.out)
	for _, entry := range spans {
		w.out = append(w.out, w.out[entry.key:entry.end]...)
	}
	w.out = append(w.out[:start], w.out[end:]...)
	w.spans = w.spans[:first]
	w.depth--
	return nil
}

func (w *writer) unsortedEntries(v reflect.Value, s *shape) error {
	// One key and one value serve for all entries, which saves two allocations for each.
	key, value := reflect.New(s.key.typ).Elem(), reflect.New(s.elem.typ).Elem()
	for next := v.MapRange(); next.Next(); {
		key.SetIterKey(next)
		value.SetIterValue(next)
		keyStart := len(w.out)
		if err := w.part(key, s.key); err != nil {
			return fmt.Errorf("a key of the map: %w", err)
		}
		valueStart := len(w.out)
		if err := w.part(value, s.elem); err != nil {
			return at(keyName(w.out[keyStart:valueStart]), err)
		}
		w.spans = append(w.spans, span{keyStart, valueStart, len(w.out)})
	}
	return nil
}

func (w *writer) keyOf(entry span) []byte { return w.out[entry.key:entry.value] }

// checkKeys refuses sorted keys that would not arrive as that many keys of a Go map.
func (w *writer) checkKeys(spans []span, key *shape) error {
	for i := 1; i < len(spans); i++ {
		if bytes.Equal(w.keyOf(spans[i-1]), w.keyOf(spans[i])) {
			return at(keyName(w.keyOf(spans[i])), fmt.Errorf("two keys of type %s would arrive as this one: use text or integers as keys", key.typ))
		}
	}
	plain := !key.custom && (key.form == formText || key.form == formInt || key.form == formUint)
	if plain || w.mode == forRoundTrip || w.mode == forComparison {
		return nil
	}
	keys := appendHead(nil, majorMap, uint64(len(spans)))
	for _, entry := range spans {
		keys = append(append(keys, w.keyOf(entry)...), cborNull)
	}
	arrivesAs := key.typ
	if w.mode == forAny {
		arrivesAs = anyShape.typ
	}
	set := reflect.New(reflect.MapOf(arrivesAs, reflect.TypeFor[struct{}]()))
	if err := decodeItem(lenientValue, keys, set.Interface()); err != nil {
		return fmt.Errorf("keys of type %s cannot be decoded again (%w): use text or integers as keys", key.typ, err)
	}
	return nil
}
