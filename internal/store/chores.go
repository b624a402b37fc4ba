package store

import (
	"context"
	"os"
	"time"

	"github.com/localhandoff/handoff/internal/wait"
)

const (
	sweepEvery = 6 * time.Hour // on the store's own clock
	sweepPause = 5 * time.Millisecond
	maxPauses  = 10
	// SweepStep is how many rows one step of a sweep should look at.
	SweepStep = 1024
)

// Start begins the background work: saving the clock, pruning and shrinking.
func (s *Store) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	s.endChores = cancel
	if s.DB != nil {
		shared.Store(sharedKey{s.DB, s.Name}, s)
	}
	if info, err := os.Stat(s.Path); s.DB == nil && err == nil && info.Size() > verifiedAtOpen {
		s.chores.Go(func() { s.verifyLater(ctx) })
	}
	s.chores.Go(func() {
		hourly := time.NewTicker(stepEvery)
		defer hourly.Stop()
		for {
			// Even a process that closes at once does one step, or it would never prune.
			if s.sweepStep() && s.giveWay(ctx) {
				continue
			}
			s.report(s.submit(context.Background(), between, s.shrink))
			select {
			case <-hourly.C:
			case <-s.choresDue:
			case <-ctx.Done():
				return
			}
		}
	})
}

// Tidy asks for the background work to be looked at now.
func (s *Store) Tidy() { s.choresDue.Raise() }

// giveWay pauses between two steps of a sweep, and reports false if ctx has
// ended. It pauses longer while others commit, but not so long that they add
// rows faster than the sweep looks at them.
func (s *Store) giveWay(ctx context.Context) bool {
	added := s.added.Load()
	for range maxPauses {
		commits := s.commits.Load()
		if !wait.Sleep(ctx, sweepPause) {
			return false
		}
		if s.commits.Load() == commits || s.added.Load()-added >= SweepStep/2 {
			break
		}
	}
	return true
}

func (s *Store) sweepStep() (more bool) {
	c := &s.clock
	err := s.Do(context.Background(), func(tx *Tx) error {
		// The spare day covers one wrong step of the wall clock.
		cutoff := int64(tx.Age()) - int64((s.Retention / time.Second)) - int64(day/time.Second)
		c.mu.Lock()
		from, due := c.cursor, c.age-c.swept >= sweepEvery.Milliseconds()
		c.mu.Unlock()
		if cutoff <= 0 || !due {
			return c.save(tx)
		}
		before := tx.Changes()
		next := s.Prune(tx, from, uint64(cutoff))
		c.mu.Lock()
		if c.cursor, more = next, next != nil; !more {
			c.swept = c.age
		}
		c.mu.Unlock()
		if more && tx.Changes() == before {
			return nil // looking alone is not worth a commit
		}
		return c.save(tx)
	})
	s.report(err)
	return more && err == nil
}

// report logs the failure of work that nobody waits for, and that is tried again later.
func (s *Store) report(err error) {
	if err != nil && s.Err() == nil {
		s.Log.Warn("background work on the store failed", "error", err)
	}
}
