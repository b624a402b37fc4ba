package sender

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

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

// offers is how far the app's callbacks have got. But for retryAt, it is guarded
// by Sender.recording.
type offers struct {
	behind  bool // answers may be held, which OnResult must get before any others
	backoff wait.Backoff
	retryAt atomic.Pointer[time.Time] // set after a callback has failed
}

// retryIn returns 0 unless a callback has failed.
func (o *offers) retryIn() time.Duration {
	if at := o.retryAt.Load(); at != nil {
		return max(time.Until(*at), time.Nanosecond)
	}
	return 0
}

// A callbackError is the failure of the app's callback, after it had taken some entries.
type callbackError struct {
	error
	taken int
}

// An appCall is one call of OnResult, or without an entry of OnLost.
type appCall struct{ entry *Entry }

var onLostCall = appCall{entry: nil}

func (c appCall) String() string {
	if c.entry == nil {
		return "OnLost"
	}
	return fmt.Sprintf("OnResult for %q", c.entry.ID)
}

func (c appCall) run(s *Sender, bolt *bbolt.Tx) error {
	tx := &Tx{Tx: bolt, Sender: s}
	defer tx.scope.End()
	if c.entry == nil {
		return s.config.OnLost(tx)
	}
	return s.config.OnResult(tx, *c.entry)
}

// offer runs prepare and then the app's callbacks in one transaction. If one of
// them fails, all is rolled back.
func (s *Sender) offer(ctx context.Context, prepare func(*outbox) []appCall) (failure *callbackError, err error) {
	err = s.store.Alone(ctx, func(tx *store.Tx) error {
		calls := prepare(s.outboxOf(tx))
		tx.Flush() // a callback that enqueues must find the state written
		return s.runCalls(tx, calls)
	})
	if failure, ok := errors.AsType[*callbackError](err); ok {
		s.warn(ctx, "a callback failed, and will be called again", failure)
		s.setCallbackErr(failure.error)
		return failure, nil
	}
	return nil, err
}

// runCalls returns a *callbackError for the first call that fails, in whatever way.
func (s *Sender) runCalls(tx *store.Tx, calls []appCall) (failure error) {
	taken := 0
	fail := func(cause error) { failure = &callbackError{fmt.Errorf("%v: %w", calls[taken], cause), taken} }
	panicked := tx.Run(func() {
		for ; taken < len(calls); taken++ {
			if err := calls[taken].run(s, tx.Bolt); err != nil {
				fail(err) // inside the guard, since it runs the error's methods
				return
			}
		}
	})
	if panicked != nil {
		fail(panicked)
	}
	return failure
}

func (s *Sender) setCallbackErr(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || s.callbackErr != nil {
		s.callbackErr = err
		s.statusChanged()
	}
}

// offerAnswers gives OnResult the answers that are waiting, as they are stored.
// If it cannot, they are to be held.
func (s *Sender) offerAnswers(ctx context.Context) (offered bool, err error) {
	if s.config.OnResult == nil || s.offers.behind {
		return false, nil
	}
	failure, err := s.offer(ctx, func(o *outbox) (calls []appCall) {
		o.recordAnswers(true)
		for _, it := range o.recorded {
			calls = append(calls, appCall{new(entryOf(it))})
		}
		return calls
	})
	if failure != nil {
		s.offers.behind = true
		s.offers.retryAt.Store(new(time.Now()))
		s.toRecord.Raise()
	}
	return failure == nil, err
}

// offerHeld gives the callbacks what earlier runs, or their own failures, have left.
func (s *Sender) offerHeld(ctx context.Context) error {
	if s.offers.retryIn() > time.Nanosecond {
		return nil
	}
	lostFailed, err := s.offerLost(ctx)
	if err != nil {
		return err
	}
	resultFailed, err := s.offerHeldResults(ctx)
	if err != nil {
		return err
	}
	if lostFailed || resultFailed {
		s.offers.retryAt.Store(new(time.Now().Add(s.offers.backoff.Next())))
		s.toRecord.Raise()
	} else {
		s.offers.backoff = wait.Backoff{}
		s.offers.retryAt.Store(nil)
		s.setCallbackErr(nil)
	}
	return nil
}

func (s *Sender) offerLost(ctx context.Context) (failed bool, err error) {
	s.mu.Lock()
	untold := s.stored.lostUntold
	s.mu.Unlock()
	if !untold || s.config.OnLost == nil {
		return false, nil
	}
	failure, err := s.offer(ctx, func(o *outbox) []appCall {
		o.lostUntold = false
		return []appCall{onLostCall}
	})
	return failure != nil, err
}

func (s *Sender) offerHeldResults(ctx context.Context) (failed bool, err error) {
	for limit := recordAt; s.offers.behind && s.config.OnResult != nil && limit > 0; {
		var entries []Entry
		failure, err := s.offer(ctx, func(o *outbox) (calls []appCall) {
			entries, _ = readHeld(o.tx, 0, limit)
			for _, entry := range entries {
				o.release(string(entry.ID))
				calls = append(calls, appCall{&entry})
			}
			return calls
		})
		switch {
		case err != nil:
			return false, err
		case failure != nil:
			failed, limit = true, failure.taken // those before it can be committed
		case failed:
			return true, nil
		default:
			s.offers.behind = len(entries) > 0
		}
	}
	return failed, nil
}
