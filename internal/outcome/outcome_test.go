package outcome

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	_ "github.com/localhandoff/handoff/internal/testenv"
	"github.com/localhandoff/handoff/wire"
)

func TestAStoredAnswerComesBackAsItWas(t *testing.T) {
	for _, want := range []wire.Result{
		{Status: wire.Accepted, Body: make([]byte, wire.MaxBody), Version: new(uint64(wire.MaxInt))},
		{Status: wire.Rejected, Code: strings.Repeat("c", wire.MaxText), Message: strings.Repeat("m", wire.MaxMessage), Version: new(uint64(0))},
		{Status: wire.Mismatch},
		{Status: wire.Forgotten, Code: "failed"},
	} {
		row := Append(nil, &want)
		got := Read(store.Read(row))
		if clear(row); len(got.Body) == 0 {
			got.Body = nil
		}
		if !reflect.DeepEqual(got, want) || len(row) > Size(&want) {
			t.Errorf("%s came back as %.20v, from %d bytes", want.Status, got, len(row))
		}
	}
}

// V2
func TestEachStatusMatchesOneError(t *testing.T) {
	for status, want := range map[wire.Status]error{
		wire.Accepted: nil, wire.Rejected: nil, wire.Mismatch: handoff.ErrMismatch, wire.Forgotten: handoff.ErrForgotten,
		wire.Blocked: handoff.ErrPending, wire.InProgress: handoff.ErrPending, wire.Retry: handoff.ErrPending, "novel": handoff.ErrPending,
	} {
		err := Err(&wire.Result{ID: "a", Status: status, Wait: wire.MaxInt})
		for _, target := range []error{handoff.ErrMismatch, handoff.ErrForgotten, handoff.ErrPending} {
			if errors.Is(err, target) != errors.Is(want, target) {
				t.Errorf("%s gave %v", status, err)
			}
		}
		if _, rejected := errors.AsType[*handoff.Rejection](err); rejected != (status == wire.Rejected) || (err == nil) != (status == wire.Accepted) {
			t.Errorf("%s gave %v", status, err)
		}
		if later, ok := errors.AsType[*handoff.RetryError](err); ok && later.After < time.Hour {
			t.Errorf("the longest wait became %v", later.After)
		}
	}
}

func TestAResultMayBeAbsentNullOrLarger(t *testing.T) {
	for _, body := range []string{"", "\xf6", "\xf7", "\xa1\x65extra\x01"} {
		got := struct{ N int }{7}
		if err := Decode("a", []byte(body), &got); err != nil || got.N != 7 {
			t.Errorf("%x gave %v, %v", body, got, err)
		}
	}
}
