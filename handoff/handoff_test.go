package handoff_test

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"
	"uuid"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

func TestNewIDsAreRisingUUIDs(t *testing.T) {
	var previous handoff.ID
	rise := func(t *testing.T) {
		for range 10_000 {
			id := handoff.NewID()
			parsed, err := uuid.Parse(string(id))
			if version, variant := parsed[6]>>4, parsed[8]>>6; err != nil || version != 7 || variant != 2 || id <= previous {
				t.Fatalf("%s came after %s", id, previous)
			}
			previous = id
		}
	}
	rise(t)
	// A bubble's clock stands in the year 2000, as if it had been set back.
	synctest.Test(t, rise)
	rise(t)
}

func TestLenientLeavesTheOriginalStrict(t *testing.T) {
	strict := handoff.NewKind[int, int]("k")
	if lenient := strict.Lenient(); !lenient.IsLenient() || lenient.Name() != "k" || strict.IsLenient() {
		t.Fatalf("got %+v from %+v", lenient, strict)
	}
}

func TestErrorsTellRefusedFromNotKnownYet(t *testing.T) {
	refused := fmt.Errorf("wrapped: %w", handoff.Reject("sold-out", "none left"))
	if r, ok := errors.AsType[*handoff.Rejection](refused); !ok || r.Code != "sold-out" || errors.Is(refused, handoff.ErrPending) {
		t.Fatalf("got %v", refused)
	}
	testenv.WantError(t, refused, refused, "sold-out: none left")
	testenv.WantError(t, handoff.Retry(time.Second, nil), handoff.ErrPending, "not now")
	testenv.WantError(t, handoff.Retry(time.Second, io.EOF), io.EOF, "EOF")
	testenv.WantError(t, &handoff.UncertainError{ID: "the-id", Err: io.EOF}, io.EOF, "the-id")
}
