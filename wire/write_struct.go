package wire

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
)

func (w *writer) structure(v reflect.Value, s *shape) error {
	if s.invalid != nil {
		return s.invalid
	}
	for i := range s.dropped {
		dropped := &s.dropped[i]
		value, reachable := dropped.in(v)
		if reachable && !w.equalsZero(value, dropped.shape) {
			return at(dropped.name, dropped.reason)
		}
	}
	required, err := w.requiredFields(v, s)
	if err != nil {
		return err
	}
	if s.toArray {
		return w.fieldsAsArray(v, s)
	}
	return w.fieldsAsMap(v, s, required)
}

func (w *writer) fieldsAsArray(v reflect.Value, s *shape) error {
	if err := w.open(majorArray, len(s.fields)); err != nil {
		return err
	}
	for i := range s.fields {
		f := &s.fields[i]
		var err error
		value, reachable := f.in(v)
		switch {
		case reachable:
			err = w.field(value, f)
		case w.mode == forType:
			err = errors.New("with toarray, a nil embedded pointer would not arrive nil: set it, or make it a named field")
		default:
			err = w.null()
		}
		if err != nil {
			return at(f.name, err)
		}
	}
	w.depth--
	return nil
}

func (w *writer) fieldsAsMap(v reflect.Value, s *shape, required []*field) error {
	headStart := len(w.out)
	if err := w.open(majorMap, len(s.fields)); err != nil {
		return err
	}
	headEnd := len(w.out)
	count := 0
	for i := range s.fields {
		f := &s.fields[i]
		value, reachable := f.in(v)
		if !reachable || w.omits(value, f) && !slices.Contains(required, f) {
			continue
		}
		w.out = append(w.out, f.key...)
		if err := w.field(value, f); err != nil {
			return at(f.name, err)
		}
		count++
	}
	if count < len(s.fields) {
		var head [9]byte
		w.out = slices.Replace(w.out, headStart, headEnd, appendHead(head[:0], majorMap, uint64(count))...)
	}
	w.depth--
	return nil
}

func (w *writer) field(v reflect.Value, f *field) error {
	if w.mode == forType && f.shape.form == formPointer && !v.CanInterface() {
		return unsettable(f)
	}
	return w.part(v, f.shape)
}

func unsettable(f *field) error {
	return fmt.Errorf("a decoder cannot set the unexported embedded pointer %s: export the type, or embed it as a value", f.shape.typ)
}

// requiredFields returns the fields to write even though they are empty. An
// embedded pointer arrives nil unless one of the fields behind it is written.
func (w *writer) requiredFields(v reflect.Value, s *shape) (required []*field, err error) {
	for i := range s.pointers {
		pointer := &s.pointers[i]
		value, reachable := pointer.in(v)
		if !reachable || value.IsNil() {
			continue
		}
		if w.mode == forType && !value.CanInterface() {
			return nil, at(pointer.name, unsettable(pointer))
		}
		if slices.ContainsFunc(required, pointer.contains) {
			continue
		}
		f := w.fieldBehind(pointer, v, s)
		if f == nil {
			return nil, at(pointer.name, errors.New("the embedded pointer would arrive nil, because none of its fields is sent: make it a named field"))
		}
		required = append(required, f)
	}
	return required, nil
}

// fieldBehind returns a field behind an embedded pointer, if possible one that is written anyway.
func (w *writer) fieldBehind(pointer *field, v reflect.Value, s *shape) (found *field) {
	for i := range s.fields {
		f := &s.fields[i]
		value, reachable := f.in(v)
		if !reachable || !pointer.contains(f) {
			continue
		}
		if !w.omits(value, f) {
			return f
		}
		if found == nil {
			found = f
		}
	}
	return found
}
