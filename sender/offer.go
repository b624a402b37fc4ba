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

	store *store.Tx
}

// Context returns a context with which a call of this library that would wait
// for the transaction returns handoff.ErrNested at once.
func (*Tx) Context() context.Context { return store.Inside(context.Background()) }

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

// offer runs prepare and then the app's callbacks in one transaction. If one of
// them fails, all is rolled back.
func (s *Sender) offer(ctx context.Context, prepare func(*outbox) []func(*Tx) error) (failure *callbackError, err error) {
	err = s.store.Alone(ctx, func(tx *store.Tx) error {
		callbacks := prepare(s.outboxOf(tx))
		tx.Flush() // a callback that enqueues must find the state written
		app := &Tx{tx.Bolt, s, tx}
		for i, callback := range callbacks {
			if err := callback(app); err != nil {
				return &callbackError{err, i}
			}
		}
		return nil
	})
	if failure, ok := errors.AsType[*callbackError](err); ok {
		s.warn(ctx, "a callback failed, and will be called again", failure)
		s.setCallbackErr(failure.error)
		return failure, nil
	}
	return nil, err
}

func (s *Sender) onResult(entry Entry) func(*Tx) error {
	return func(tx *Tx) error {
		if err := tx.store.CallRaw(func() error { return s.config.OnResult(tx, entry) }); err != nil {
			return fmt.Errorf("OnResult for %q: %w", entry.ID, err)
		}
		return nil
	}
}

func (s *Sender) onLost(tx *Tx) error {
	if err := tx.store.CallRaw(func() error { return s.config.OnLost(tx) }); err != nil {
		return fmt.Errorf("OnLost: %w", err)
	}
	return nil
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
	failure, err := s.offer(ctx, func(o *outbox) (callbacks []func(*Tx) error) {
		o.recordAnswers(true)
		for _, it := range o.recorded {
			callbacks = append(callbacks, s.onResult(entryOf(it)))
		}
		return callbacks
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
	failure, err := s.offer(ctx, func(o *outbox) []func(*Tx) error {
		o.lostUntold = false
		return []func(*Tx) error{s.onLost}
	})
	return failure != nil, err
}

func (s *Sender) offerHeldResults(ctx context.Context) (failed bool, err error) {
	for limit := recordAt; s.offers.behind && s.config.OnResult != nil && limit > 0; {
		var entries []Entry
		failure, err := s.offer(ctx, func(o *outbox) (callbacks []func(*Tx) error) {
			entries, _ = readHeld(o.tx, 0, limit)
			for _, entry := range entries {
				o.release(string(entry.ID))
				callbacks = append(callbacks, s.onResult(entry))
			}
			return callbacks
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
