package wait

import (
	"context"
	"errors"
	"testing"
	"time"

	_ "github.com/localhandoff/handoff/internal/test/testenv"
)

func TestASignalWakesOnce(t *testing.T) {
	s := NewSignal()
	s.Raise()
	s.Raise()
	<-s
	if len(s) != 0 {
		t.Fatal("it is still raised")
	}
}

func TestAContextEndsOnlyTheWaitForAMutexThatIsTaken(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	m := NewMutex()
	for range 100 { // a select would pick either of two ready cases
		if err := m.Lock(ended); err != nil {
			t.Fatalf("a free lock gave %v", err)
		}
		if err := m.Lock(ended); !errors.Is(err, context.Canceled) {
			t.Fatalf("a taken lock gave %v", err)
		}
		m.Unlock()
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if Sleep(ended, time.Hour) || !Sleep(t.Context(), time.Millisecond) {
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

func TestBackoffKeepsToItsOwnBoundsAndStartsOver(t *testing.T) {
	b := Backoff{First: time.Second, Max: 4 * time.Second}
	for range 2 {
		for _, step := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 4 * time.Second} {
			if d := b.Next(); d < step || d >= step*3/2 {
				t.Fatalf("a step of %v gave %v", step, d)
			}
		}
		b.Reset()
	}
}
