package wire

import (
	"fmt"
	"slices"
	"strings"
)

// A pathError is about one part of a payload.
type pathError struct {
	steps []string // field names, indexes and map keys, innermost first
	err   error
}

// at says that err is about the part of a value with that name, index or key.
func at(step any, err error) error {
	name := Clip(fmt.Sprint(step), MaxText)
	if name == "" {
		return err
	}
	inner, ok := err.(*pathError) //nolint:errorlint // a wrapped one belongs to another value
	if !ok {
		inner = &pathError{err: err}
	}
	return &pathError{append(slices.Clip(inner.steps), name), inner.err}
}

func (e *pathError) path() string {
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	return Clip(strings.Join(steps, "."), MaxText)
}

func (e *pathError) Error() string { return fmt.Sprintf("at %q: %v", e.path(), e.err) }

func (e *pathError) Unwrap() error { return e.err }
