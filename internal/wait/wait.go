// Package wait has the small ways in which the library's goroutines wait.
package wait

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Signal wakes the goroutine that receives from it. Raising it twice before
// then wakes it once.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait takes the signal once it is raised, and reports false if ctx ended first.
func (s Signal) Wait(ctx context.Context) bool {
	done := ctx.Done()
	if done == nil { // a select costs several times as much
		<-s
		return true
	}
	select {
	case <-s:
		return true
	case <-done:
		return false
	}
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// A Backoff gives waits that double from 10 ms. They stay under 2 s, because
// timers run late after a suspend. The zero value starts over.
type Backoff struct{ step time.Duration }

// Next returns the next wait, with jitter.
func (b *Backoff) Next() time.Duration {
	b.step = min(max(2*b.step, 10*time.Millisecond), 1300*time.Millisecond)
	return b.step + rand.N(b.step/2)
}

// Hinted is like Next, but follows a receiver's hint of some milliseconds, if
// there is one, within reason.
func (b *Backoff) Hinted(milliseconds uint64) time.Duration {
	if milliseconds == 0 {
		return b.Next()
	}
	return time.Duration(min(max(milliseconds, 10), 60_000)) * time.Millisecond
}
