// Package wait has the small ways in which the library's goroutines wait.
package wait

import (
	"cmp"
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

// Lower takes the signal if it is raised, and never blocks.
func (s Signal) Lower() {
	select {
	case <-s:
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

// A Mutex is a lock for which a context can end the wait.
type Mutex chan struct{}

// NewMutex returns a Mutex that is not locked.
func NewMutex() Mutex { return make(Mutex, 1) }

// Lock returns ctx's error if that ends while another has the lock.
func (m Mutex) Lock(ctx context.Context) error {
	select {
	case m <- struct{}{}: // a lock that is free is taken even if ctx has ended
		return nil
	default:
	}
	select {
	case m <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Unlock follows a Lock that has succeeded.
func (m Mutex) Unlock() { <-m }

// An Alarm lets one goroutine wait again and again for a signal or a time, on one
// timer. The zero value is ready for use.
type Alarm struct{ timer *time.Timer }

// Wait returns when the signal is raised, the time has come or ctx has ended. The
// zero time never comes.
func (a *Alarm) Wait(ctx context.Context, signal Signal, until time.Time) {
	var rings <-chan time.Time
	if !until.IsZero() {
		if a.timer == nil {
			a.timer = time.NewTimer(0)
		}
		a.timer.Reset(time.Until(until))
		rings = a.timer.C
	}
	select {
	case <-signal:
	case <-rings:
	case <-ctx.Done():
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

// A Backoff gives waits that double, with jitter. The zero value goes from 10 ms
// to under 2 s, because timers run late after a suspend.
type Backoff struct {
	First, Max time.Duration // before the jitter, which adds up to half

	step time.Duration
}

// Next returns the next wait.
func (b *Backoff) Next() time.Duration {
	b.step = max(2*b.step, cmp.Or(b.First, 10*time.Millisecond))
	b.step = min(b.step, cmp.Or(b.Max, 1300*time.Millisecond))
	return b.step + rand.N(b.step/2)
}

// Reset starts over at the first wait.
func (b *Backoff) Reset() { b.step = 0 }
