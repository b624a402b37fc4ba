// Package outcome turns an answer from the wire into the value or error that Go code sees.
package outcome

import (
	"errors"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/wire"
)

// Version returns the resource's version in r, or 0.
func Version(r *wire.Result) uint64 {
	if r.Version == nil {
		return 0
	}
	return *r.Version
}

// Err returns nil if r is accepted, and otherwise the error that stands for it.
func Err(r *wire.Result) error {
	switch r.Status {
	case wire.Accepted:
		return nil
	case wire.Rejected:
		return &handoff.Rejection{Code: r.Code, Message: r.Message, Version: Version(r), ID: handoff.ID(r.ID)}
	case wire.Mismatch:
		return fmt.Errorf("operation %q: %w", r.ID, handoff.ErrMismatch)
	case wire.Forgotten:
		return fmt.Errorf("operation %q: %w%s%s", r.ID, handoff.ErrForgotten, detail(r.Code), detail(r.Message))
	}
	later := &handoff.RetryError{After: time.Duration(min(r.Wait, 1<<40)) * time.Millisecond, ID: handoff.ID(r.ID)}
	switch {
	case r.Status != wire.Retry:
		later.Cause = errors.New(wire.Clip(string(r.Status), wire.MaxText) + detail(r.Message))
	case r.Message != "":
		later.Cause = errors.New(r.Message)
	}
	return later
}

func detail(s string) string {
	if s == "" {
		return ""
	}
	return ": " + s
}

// Value returns the body of an accepted result, or the error for any other.
func Value[R any](r *wire.Result) (value R, err error) {
	if err := Err(r); err != nil {
		return value, err
	}
	err = Decode(r.ID, r.Body, &value)
	return value, err
}

// Decode reads the body of an accepted result into v. An absent or null body leaves v as it is.
func Decode(id string, body []byte, v any) error {
	result := wire.Result{Body: body}
	if err := result.DecodeBody(v); err != nil {
		return fmt.Errorf("operation %q was %w: %w", id, handoff.ErrBadResult, err)
	}
	return nil
}
