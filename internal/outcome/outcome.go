// Package outcome is a final answer as both sides store it, and as Go code sees it.
package outcome

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/clip"
	"github.com/localhandoff/handoff/internal/null"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// statuses are stored by their index.
var statuses = []wire.Status{wire.Accepted, wire.Rejected, wire.Mismatch, wire.Forgotten}

// Size returns the most that [Append] adds for r.
func Size(r *wire.Result) int {
	return 2*store.MaxUintSize + len(r.Body) + len(r.Code) + len(r.Message)
}

// Append adds a final result to a row, without its ID.
func Append(row []byte, r *wire.Result) []byte {
	row = store.AppendUints(row, uint64(slices.Index(statuses, r.Status)))
	row = store.AppendOptional(row, r.Version)
	row = store.AppendBytes(row, r.Body)
	row = store.AppendBytes(row, r.Code)
	return store.AppendBytes(row, r.Message)
}

// Read is the reverse of [Append]. The result shares no memory with the row.
func Read(f *store.Fields) wire.Result {
	status := f.Uint()
	if status >= uint64(len(statuses)) {
		store.Damage("a row holds the status %d", status)
	}
	return wire.Result{Status: statuses[status], Version: f.Optional(), Body: bytes.Clone(f.Bytes()), Code: f.Text(), Message: f.Text()}
}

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
		later.Cause = errors.New(clip.Text(string(r.Status), wire.MaxText) + detail(r.Message))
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
	if len(body) == 0 || null.Is(body) {
		return nil
	}
	if err := wire.Unmarshal(body, v); err != nil {
		return fmt.Errorf("operation %q was %w: %w", id, handoff.ErrBadResult, err)
	}
	return nil
}
