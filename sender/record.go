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

// A recorder stores the answers that no enqueue's commit has taken along, and offers
// the app what it has yet to be told. It has a goroutine, and others may call record.
type recorder struct {
	outbox         *outbox
	appHasEnqueued atomic.Bool // in a transaction of its own, since the last check

	turn      chan struct{} // a lock for which a context can stop waiting; it guards:
	callbacks callbacks
}

func (r *recorder) run(ctx context.Context) {
	tracker := r.outbox.tracker
	tracker.askToRecord(time.Now()) // earlier runs may have left something for the callbacks
	var backoff wait.Backoff
	var alarm wait.Alarm
	for ctx.Err() == nil {
		now, later := tracker.takeRecordTurn()
		if !now {
			alarm.Wait(ctx, tracker.wakeRecorder, later)
			continue
		}
		err := r.checkAppCommits(ctx)
		if err == nil {
			err = r.record(ctx)
		}
		if err == nil {
			backoff.Reset()
			continue
		}
		r.outbox.warn(ctx, "cannot store answers", err)
		wait.Sleep(ctx, backoff.Next())
		tracker.askToRecord(time.Now())
	}
}

// expectAppCommit follows EnqueueTx. The app's commit may succeed and yet not report
// itself, as when another of its OnCommit functions panics first.
func (r *recorder) expectAppCommit() {
	if !r.appHasEnqueued.Swap(true) {
		r.outbox.tracker.askToRecord(time.Now().Add(checkAppCommitAfter))
	}
}

// checkAppCommits runs an empty job, since every batch brings the tracker up to date.
func (r *recorder) checkAppCommits(ctx context.Context) error {
	if !r.appHasEnqueued.Swap(false) {
		return nil
	}
	err := r.outbox.store.Write(ctx, func(*batch) error { return nil })
	if err != nil {
		r.appHasEnqueued.Store(true)
	}
	return err
}

// record stores all answers that have come, and offers them to the app.
func (r *recorder) record(ctx context.Context) error {
	if err := store.CheckContext(ctx); err != nil {
		return err
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := r.callbacks.catchUp(ctx); err != nil {
		return err
	}
	if !r.outbox.tracker.hasAnswersToStore() {
		return r.outbox.store.Err()
	}
	if stored, err := r.callbacks.offerAnswers(ctx); stored || err != nil {
		return err
	}
	return r.outbox.store.Write(ctx, func(b *batch) error {
		b.storeAnswers(false)
		return nil
	})
}

// hello stores the answers first. If the receiver has been restored since it gave
// them, hello.settled is what reveals that (S11).
func (r *recorder) hello(ctx context.Context) (*wire.Hello, error) {
	if err := r.record(ctx); err != nil {
		return nil, err
	}
	state := r.outbox.tracker.stored()
	return state.Hello(r.outbox.from, r.outbox.to), nil
}
