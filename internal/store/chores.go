package store

import (
	"context"
	"time"

	"github.com/localhandoff/handoff/internal/wait"
)

const (
	sweepEvery = 6 * time.Hour // on the store's own clock
	sweepLimit = 1024          // the rows that one step of a sweep looks at
	sweepPause = 5 * time.Millisecond
	maxPauses  = 10
)

// Start begins the chores: verifying the file, saving the clock, pruning, compacting and
// giving memory back.
func (s *Store[T, B]) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	s.endChores = cancel
	s.chores.Go(func() { s.verify(ctx) })
	s.chores.Go(func() { s.doChores(ctx) })
	s.chores.Go(func() { s.releaseWhenQuiet(ctx) })
}

// Tidy asks for the chores to be looked at now.
func (s *Store[T, B]) Tidy() { s.choresDue.Raise() }

func (s *Store[T, B]) doChores(ctx context.Context) {
	hourly := time.NewTicker(stepEvery)
	defer hourly.Stop()
	for {
		// Even a process that closes at once does one step, or it would never prune.
		for s.sweepStep() {
			if !s.giveWay(ctx) {
				break
			}
		}
		s.report(s.compact())
		select {
		case <-hourly.C:
		case <-s.choresDue:
		case <-ctx.Done():
			return
		}
	}
}

// giveWay pauses between two steps of a sweep, and reports false if ctx has
// ended. It pauses longer while others commit, but not so long that they add
// rows faster than the sweep looks at them.
func (s *Store[T, B]) giveWay(ctx context.Context) bool {
	added := s.added.Load()
	for range maxPauses {
		commits := s.commits.Load()
		if !wait.Sleep(ctx, sweepPause) {
			return false
		}
		if s.commits.Load() == commits || s.added.Load()-added >= sweepLimit/2 {
			break
		}
	}
	return true
}

// sweepStep saves the clock, and prunes a little if a sweep is due. It reports
// whether the sweep has further to go.
func (s *Store[T, B]) sweepStep() (more bool) {
	var clock Clock
	err := s.Write(context.Background(), func(batch B) error {
		t := batch.transaction()
		clock = s.clock.read(t.Now)
		// The spare day covers one wrong step of the wall clock.
		cutoff := int64(t.Age) - int64(s.options.Retention/time.Second) - int64(day/time.Second)
		if cutoff > 0 && clock.Age-clock.Swept >= sweepEvery.Milliseconds() {
			next, removed := batch.Prune(clock.Cursor, sweepLimit, uint64(cutoff))
			clock.Cursor = next
			more = next != nil
			if !more {
				clock.Swept = clock.Age
			} else if removed == 0 {
				return nil // looking alone is not worth a commit
			}
		}
		putClockIfAhead(t.Tx, clock)
		return nil
	})
	if err != nil {
		s.report(err)
		return false
	}
	s.clock.keepSweep(clock)
	return more
}

func (s *Store[T, B]) saveClock() error {
	return s.Write(context.Background(), func(batch B) error {
		t := batch.transaction()
		putClockIfAhead(t.Tx, s.clock.read(t.Now))
		return nil
	})
}

func putClockIfAhead(tx Tx, clock Clock) {
	if clock.isAheadOf(tx.Clock()) {
		tx.PutClock(clock)
	}
}

func (s *Store[T, B]) verify(ctx context.Context) {
	err := s.db.Verify(ctx)
	s.report(s.stopOnFailure(err))
}

func (s *Store[T, B]) compact() error {
	if err := s.Err(); err != nil {
		return err
	}
	return s.stopOnFailure(s.db.Compact())
}

// report logs the failure of work that nobody waits for, and that is tried again later.
func (s *Store[T, B]) report(err error) {
	if err != nil && s.Err() == nil {
		s.options.Log.Warn("background work on the store failed", "error", err)
	}
}
