package sender

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

// checkAppCommitAfter is how long the app's commit gets to report itself.
const checkAppCommitAfter = 100 * time.Millisecond

// A settler takes operations from Answered to Settled, unless an enqueue's commit has
// taken their answers along. It also offers the app what that has yet to be told.
// It has a goroutine, and others may call settle.
type settler struct {
	outbox         *outbox
	appHasEnqueued atomic.Bool // in a transaction of its own, since the last check

	mu        wait.Mutex // guards callbacks, and has one goroutine settle at a time
	callbacks callbacks
}

func (s *settler) run(ctx context.Context) {
	tracker := s.outbox.tracker
	tracker.runSettlerBy(time.Now()) // earlier runs may have left something for the callbacks
	var backoff wait.Backoff
	var alarm wait.Alarm
	for ctx.Err() == nil {
		now, later := tracker.isSettlerDue()
		if !now {
			alarm.Wait(ctx, tracker.wakeSettler, later)
			continue
		}
		err := s.checkAppCommits(ctx)
		if err == nil {
			err = s.settle(ctx)
		}
		if err == nil {
			backoff.Reset()
			continue
		}
		s.outbox.warn(ctx, "cannot store answers", err)
		wait.Sleep(ctx, backoff.Next())
		tracker.runSettlerBy(time.Now())
	}
}

// expectAppCommit follows EnqueueTx. The app's commit may succeed and yet not report
// itself, as when another of its OnCommit functions panics first.
func (s *settler) expectAppCommit() {
	if !s.appHasEnqueued.Swap(true) {
		s.outbox.tracker.runSettlerBy(time.Now().Add(checkAppCommitAfter))
	}
}

// checkAppCommits runs an empty job, since every batch brings the tracker up to date.
func (s *settler) checkAppCommits(ctx context.Context) error {
	if !s.appHasEnqueued.Swap(false) {
		return nil
	}
	err := s.outbox.store.Write(ctx, func(*batch) error { return nil })
	if err != nil {
		s.appHasEnqueued.Store(true)
	}
	return err
}

// settle stores all answers that have come, and offers them to the app.
func (s *settler) settle(ctx context.Context) error {
	if err := store.CheckContext(ctx); err != nil {
		return err
	}
	if err := s.mu.Lock(ctx); err != nil {
		return err
	}
	defer s.mu.Unlock()
	if err := s.callbacks.catchUp(ctx); err != nil {
		return err
	}
	if !s.outbox.tracker.hasAnswersToStore() {
		return s.outbox.store.Err()
	}
	if stored, err := s.callbacks.offerAnswers(ctx); stored || err != nil {
		return err
	}
	return s.outbox.store.Write(ctx, func(b *batch) error {
		b.storeAnswers()
		return nil
	})
}

// settleForHello stores the answers, and returns hello. If the receiver has been
// restored since it gave them, hello.settled is what reveals that (S11).
func (s *settler) settleForHello(ctx context.Context) (*wire.Hello, error) {
	if err := s.settle(ctx); err != nil {
		return nil, err
	}
	state := s.outbox.tracker.stored()
	return state.Hello(s.outbox.from, s.outbox.to), nil
}
