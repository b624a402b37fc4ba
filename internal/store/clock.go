package store

import (
	"bytes"
	"sync"
	"time"
)

const (
	day       = 24 * time.Hour
	stepEvery = time.Hour
	// Progress smaller than this is not worth a commit. Leaving it out only
	// makes rows last longer.
	worthSaving = time.Minute
)

// A Clock is the store's own, which a wrong wall clock can move by at most a day at
// a time (P6), and the state of the sweep that it drives.
type Clock struct {
	Age    int64  // milliseconds
	Latest int64  // the latest date ever seen, in Unix milliseconds
	Swept  int64  // the age at which the last sweep ended
	Cursor []byte // where the sweep in hand goes on; empty between sweeps
}

// NewClock returns the clock with which a [Database] starts a new store.
func NewClock(now time.Time) Clock { return Clock{Latest: now.UnixMilli()} }

// advance moves the clock by the time spent running, or by the wall clock's
// progress if that is more.
func (c *Clock) advance(running time.Duration, now time.Time) {
	wall := min(now.UnixMilli()-c.Latest, day.Milliseconds())
	c.Age += max(running.Milliseconds(), wall)
	// The time spent running must not count again when the wall clock catches up.
	c.Latest = max(c.Latest+running.Milliseconds(), now.UnixMilli())
}

// isAheadOf reports whether the clock has moved far enough from the saved one to be stored.
func (c *Clock) isAheadOf(saved Clock) bool {
	sweepHasMoved := c.Swept != saved.Swept || !bytes.Equal(c.Cursor, saved.Cursor)
	return sweepHasMoved || c.Age-saved.Age >= worthSaving.Milliseconds()
}

// clock runs ahead of the stored Clock. If that progress is lost in a crash,
// rows only seem younger than they are.
type clock struct {
	mu      sync.Mutex
	current Clock
	stepped time.Time // by the monotonic clock
	wall    time.Time // the app's time at that moment, without its monotonic reading
}

func (c *clock) start(stored Clock, now time.Time) {
	c.current = stored
	c.stepped = time.Now()
	c.step(now)
}

func (c *clock) step(now time.Time) {
	running := time.Since(c.stepped)
	c.current.advance(running, now)
	c.stepped = c.stepped.Add(running)
	c.wall = now.Round(0)
}

// ageAt returns the age in seconds. It steps the clock early if the wall clock has
// jumped ahead, as after a suspend.
func (c *clock) ageAt(now time.Time) (age uint64, jumped bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	jumped = now.Sub(c.wall) >= stepEvery
	if jumped {
		c.step(now)
	}
	return uint64(c.current.Age+time.Since(c.stepped).Milliseconds()) / 1000, jumped
}

// read steps the clock, and returns it.
func (c *clock) read(now time.Time) Clock {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.step(now)
	return c.current
}

// keepSweep takes over the state of the sweep from a step that has been committed.
func (c *clock) keepSweep(from Clock) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current.Swept = from.Swept
	c.current.Cursor = from.Cursor
}
