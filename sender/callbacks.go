package sender

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/wait"
)

// A Tx is the transaction in which [Config.OnResult] or [Config.OnLost] runs.
// The callback may use any bucket that does not start with "handoff:".
type Tx struct {
	*bbolt.Tx
	// Sender is for [EnqueueTx]. A callback can run before [Open] has returned it.
	Sender *Sender

	scope store.Scope
}

// Context returns a context with which a call of this library that would wait
// for the transaction returns handoff.ErrNested at once, until the callback returns.
func (tx *Tx) Context() context.Context { return tx.scope.Context(context.Background()) }

// callbacks run the app's OnResult and OnLost, each in the transaction that notes
// that the app has been told.
type callbacks struct {
	outbox   *outbox
	sender   *Sender // only to be given to the app
	onResult func(*Tx, Entry) error
	onLost   func(*Tx) error

	noneHeld bool      // so new answers can go straight to OnResult
	retryAt  time.Time // after a callback has failed
	backoff  wait.Backoff
}

// A call is one invocation of OnResult, or of OnLost if op is nil.
type call struct{ op *rules.Operation }

func (c call) String() string {
	if c.op == nil {
		return "OnLost"
	}
	return fmt.Sprintf("OnResult for %q", c.op.ID)
}

// A failure is a call's error, and the number of calls before it in its transaction.
type failure struct {
	err       error
	succeeded int
}

var errCallbackFailed = errors.New("a callback failed")

// offer runs prepare and then the calls that it returns, in one transaction. If one
// of them fails, all is rolled back.
func (c *callbacks) offer(ctx context.Context, prepare func(*batch) []call) (failed *failure, err error) {
	err = c.outbox.store.WriteAlone(ctx, func(b *batch) error {
		calls := prepare(b)
		if len(calls) == 0 {
			return nil
		}
		return b.lend(func() error {
			failed = c.runAll(b.Tx, calls)
			if failed != nil {
				return errCallbackFailed
			}
			return nil
		})
	})
	if !errors.Is(err, errCallbackFailed) {
		return nil, err
	}
	c.outbox.warn(ctx, "a callback failed, and will be called again", failed.err)
	c.outbox.tracker.setCallbackErr(failed.err)
	return failed, nil
}

// runAll stops at the first call that fails, in whatever way.
func (c *callbacks) runAll(tx store.OutboxTx, calls []call) (failed *failure) {
	native := tx.Native().(*bbolt.Tx)
	done := 0
	fail := func(cause error) { failed = &failure{fmt.Errorf("%v: %w", calls[done], cause), done} }
	panicked := store.CallIsolated(tx, func() {
		for ; done < len(calls); done++ {
			if err := c.run(native, calls[done]); err != nil {
				fail(err) // inside the guard, since it runs the error's methods
				return
			}
		}
	})
	if panicked != nil {
		fail(panicked)
	}
	return failed
}

func (c *callbacks) run(native *bbolt.Tx, call call) error {
	tx := &Tx{Tx: native, Sender: c.sender, scope: store.Scope{Path: c.outbox.store.Path()}}
	defer tx.scope.End()
	if call.op == nil {
		return c.onLost(tx)
	}
	return c.onResult(tx, entryOf(call.op))
}

// offerAnswers stores the answers that have come, and gives them to OnResult. If
// stored is false, the caller must store them, and they are held for a later call.
func (c *callbacks) offerAnswers(ctx context.Context) (stored bool, err error) {
	if c.onResult == nil || !c.noneHeld {
		return false, nil
	}
	failed, err := c.offer(ctx, func(b *batch) (calls []call) {
		for _, op := range b.storeAnswersForOnResult() {
			calls = append(calls, call{op})
		}
		return calls
	})
	if failed != nil {
		c.noneHeld = false
		c.outbox.tracker.runSettlerBy(time.Now())
	}
	return failed == nil, err
}

// catchUp gives the callbacks what earlier runs, or their own failures, have left.
func (c *callbacks) catchUp(ctx context.Context) error {
	tracker := c.outbox.tracker
	if time.Now().Before(c.retryAt) {
		tracker.runSettlerBy(c.retryAt)
		return nil
	}
	lostFailed, err := c.offerLoss(ctx)
	if err != nil {
		return err
	}
	resultFailed, err := c.offerHeld(ctx)
	if err != nil {
		return err
	}
	if lostFailed || resultFailed {
		c.retryAt = time.Now().Add(c.backoff.Next())
		tracker.runSettlerBy(c.retryAt)
		return nil
	}
	c.backoff.Reset()
	tracker.setCallbackErr(nil)
	return nil
}

func (c *callbacks) offerLoss(ctx context.Context) (hasFailed bool, err error) {
	if c.onLost == nil || !c.outbox.tracker.stored().LostUntold {
		return false, nil
	}
	failed, err := c.offer(ctx, func(b *batch) []call {
		b.state.LostUntold = false
		return []call{{op: nil}}
	})
	return failed != nil, err
}

// offerHeld gives OnResult the held answers, until it has had them all or fails.
func (c *callbacks) offerHeld(ctx context.Context) (hasFailed bool, err error) {
	for c.onResult != nil && !c.noneHeld {
		count, failed, err := c.offerSomeHeld(ctx, rules.StoreAtCount)
		if err != nil {
			return false, err
		}
		if failed == nil {
			c.noneHeld = count == 0
			continue
		}
		// Those before the one that failed can be committed without it.
		for failed != nil && failed.succeeded > 0 {
			_, failed, err = c.offerSomeHeld(ctx, failed.succeeded)
		}
		return true, err
	}
	return false, nil
}

func (c *callbacks) offerSomeHeld(ctx context.Context, limit int) (count int, failed *failure, err error) {
	failed, err = c.offer(ctx, func(b *batch) (calls []call) {
		for _, op := range readHeld(b.Tx, 0, limit) {
			b.releasePayload(op.ID)
			calls = append(calls, call{op})
		}
		count = len(calls)
		return calls
	})
	return count, failed, err
}
