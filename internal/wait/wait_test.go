package wait

import (
	"context"
	"math"
	"testing"
	"time"

	_ "github.com/localhandoff/handoff/internal/testenv"
)

func TestASignalWakesOnce(t *testing.T) {
	s := NewSignal()
	s.Raise()
	s.Raise()
	if <-s; len(s) != 0 {
		t.Fatal("it is still raised")
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	if cancel(); Sleep(ended, time.Hour) || !Sleep(t.Context(), time.Millisecond) {
		t.Fatal("Sleep gave the wrong reason")
	}
}

func TestBackoffGrowsWithJitterToItsCap(t *testing.T) {
	var b Backoff
	capped := map[time.Duration]bool{}
	for i := range 100 {
		d := b.Next()
		if i == 0 && d > 20*time.Millisecond || i > 10 && d < time.Second || d >= 2*time.Second {
			t.Fatalf("wait %d is %v", i, d)
		}
		capped[d] = true
	}
	if len(capped) < 20 {
		t.Fatalf("there were only %d different waits", len(capped))
	}
}

func TestAHintIsFollowedWithinReason(t *testing.T) {
	var b Backoff
	for hint, want := range map[uint64]time.Duration{1: 10 * time.Millisecond, 2500: 2500 * time.Millisecond, math.MaxUint64: time.Minute} {
		if got := b.Hinted(hint); got != want {
			t.Errorf("a hint of %d gave %v; want %v", hint, got, want)
		}
	}
	if first := b.Hinted(0); b.Hinted(0) <= first {
		t.Error("with no hint the waits do not grow")
	}
}
