package outcome

import (
	"errors"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	_ "github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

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
