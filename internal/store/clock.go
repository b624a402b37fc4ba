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

var clockKey = []byte("clock")

// clockRow is the store's own clock, which a wrong wall clock can move by at
// most a day at a time, and the state of the sweep that it drives.
type clockRow struct {
	age    int64  // milliseconds
	latest int64  // the latest date ever seen, in Unix milliseconds
	swept  int64  // the age at which the last sweep ended
	cursor []byte // where the sweep in hand goes on; empty between sweeps
}

// advance moves the clock by the time spent running, or by the wall clock's
// progress if that is more.
func (c *clockRow) advance(running time.Duration, now time.Time) {
	wall := min(now.UnixMilli()-c.latest, day.Milliseconds())
	c.age += max(running.Milliseconds(), wall)
	// The time spent running must not count again when the wall clock catches up.
	c.latest = max(c.latest+running.Milliseconds(), now.UnixMilli())
}

func (c clockRow) put(tx *Tx) {
	row := AppendUints(nil, uint64(c.age), uint64(c.latest), uint64(c.swept))
	tx.Rows(Meta).Put(clockKey, AppendBytes(row, c.cursor))
}

// clock runs ahead of its stored row. If that progress is lost in a crash,
// rows only seem younger than they are.
type clock struct {
	mu sync.Mutex
	clockRow
	saved   clockRow
	stepped time.Time // by the monotonic clock
	wall    time.Time // Options.Now at that moment, without its monotonic reading
}

func (c *clock) load(tx *Tx) {
	f := tx.Rows(Meta).Need(clockKey)
	c.saved = clockRow{int64(f.Uint()), int64(f.Uint()), int64(f.Uint()), bytes.Clone(f.Bytes())}
	c.clockRow, c.stepped = c.saved, time.Now()
	c.step(tx.store.Now())
}

func (c *clock) step(now time.Time) {
	running := time.Since(c.stepped)
	c.advance(running, now)
	c.stepped, c.wall = c.stepped.Add(running), now.Round(0)
}

// ageAt returns the age in seconds. It steps the clock early if the wall clock
// has run ahead, as after a suspend.
func (s *Store) ageAt(now time.Time) uint64 {
	c := &s.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.wall) >= stepEvery {
		c.step(now)
		s.Tidy()
	}
	return uint64(c.age+time.Since(c.stepped).Milliseconds()) / 1000
}

// save steps the clock, and stores it if it has moved.
func (c *clock) save(tx *Tx) error {
	now := tx.store.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.step(now)
	if row := c.clockRow; row.age-c.saved.age >= worthSaving.Milliseconds() || row.swept != c.saved.swept || !bytes.Equal(row.cursor, c.saved.cursor) {
		row.put(tx)
		tx.Finally(func(committed bool) {
			if committed {
				c.saved = row
			}
		})
	}
	return nil
}

// NextStamp returns the time in microseconds, or previous + 1 if that is more.
// A time above 2^52 is a broken clock, and would use up the integers.
func NextStamp(previous uint64, now time.Time) uint64 {
	if micros := now.UnixMicro(); micros > 0 && micros <= 1<<52 {
		return max(uint64(micros), previous+1)
	}
	return previous + 1
}
