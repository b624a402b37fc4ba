package sender

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/outcome"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

// An Op is an operation that has been enqueued. It is delivered whether or not
// anyone waits for it.
type Op[R any] struct {
	sender *Sender
	id     string
	stamp  uint64
}

// ID returns the operation's ID.
func (op *Op[R]) ID() handoff.ID { return handoff.ID(op.id) }

// Wait returns the operation's result, once there is a final answer. It may be
// called again while the sender is open and the operation is retained. An error
// about the operation is one of:
//
//   - a *[handoff.Rejection]: the operation had no effect, and never will.
//   - [handoff.ErrMismatch]: the receiver knows the ID as another operation.
//   - [handoff.ErrForgotten]: the outcome cannot be known.
//   - [handoff.ErrBadResult]: it was accepted, but its result does not fit R.
//   - [handoff.ErrPending], along with the reason, such as ctx's error: the
//     operation is still in the outbox, and nothing is lost.
//
// Any other, such as [handoff.ErrClosed], says nothing about its outcome.
func (op *Op[R]) Wait(ctx context.Context) (result R, err error) {
	s := op.sender
	answer, err := s.await(ctx, op.stamp, true)
	if err != nil {
		return result, fmt.Errorf("operation %q: %w", op.id, err)
	}
	if answer == nil {
		if answer, err = s.storedAnswer(ctx, op.id, op.stamp); err != nil {
			return result, fmt.Errorf("operation %q: %w", op.id, err)
		}
	}
	return outcome.Value[R](answer)
}

// Flush waits until all that was enqueued before it has a final answer, and the
// answers are stored. They need not be accepted; see [Sender.Refused]. If ctx
// ends first, the error matches [handoff.ErrPending]. Flush does not wait for an
// OnResult that keeps failing.
func (s *Sender) Flush(ctx context.Context) error {
	s.mu.Lock()
	last := s.stored.last
	s.mu.Unlock()
	_, err := s.await(ctx, last, false)
	if err == nil {
		err = s.recordUpTo(ctx, last)
	}
	if err != nil {
		return fmt.Errorf("flushing the outbox: %w", err)
	}
	return nil
}

// recordUpTo stores the answers, and does not mind if ctx ends once those up to the stamp are stored.
func (s *Sender) recordUpTo(ctx context.Context, stamp uint64) error {
	err := s.record(ctx)
	if err == nil || !errors.Is(err, ctx.Err()) {
		return err
	}
	if unstored := s.answersNotStored(); len(unstored) == 0 || unstored[0].Stamp > stamp {
		return nil
	}
	return fmt.Errorf("%w in the outbox: %w", handoff.ErrPending, err)
}

type waiter struct {
	woken  wait.Signal
	tells  bool         // it will pass the answer on to the app
	answer *wire.Result // nil if the sender has ended
	next   *waiter      // for the same stamp
}

var waiterPool = sync.Pool{New: func() any { return &waiter{woken: wait.NewSignal()} }}

// await waits for the answer to a stamp. It returns nil for one that is stored already.
func (s *Sender) await(ctx context.Context, stamp uint64, tells bool) (*wire.Result, error) {
	if store.Nested(ctx) {
		return nil, handoff.ErrNested
	}
	s.mu.Lock()
	if stamp <= s.window.answered {
		defer s.mu.Unlock()
		i, found := search(s.unstored, stamp)
		if !found {
			return nil, nil
		}
		if tells {
			s.tell(stamp, s.unstored[i].result)
		}
		return s.unstored[i].result, nil
	}
	if s.ended != nil {
		defer s.mu.Unlock()
		return nil, s.stillPending(s.ended)
	}
	w := waiterPool.Get().(*waiter)
	w.tells, w.next, s.waiters[stamp] = tells, s.waiters[stamp], w
	s.mu.Unlock()
	defer func() {
		w.answer, w.next = nil, nil
		waiterPool.Put(w)
	}()

	if w.woken.Wait(ctx) && w.answer != nil {
		s.store.Awake()
		return w.answer, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.withdraw(stamp, w)
	switch {
	case w.answer != nil:
		s.store.Awake()
		return w.answer, nil
	case s.ended != nil:
		return nil, s.stillPending(s.ended)
	}
	return nil, s.stillPending(ctx.Err())
}

func (s *Sender) withdraw(stamp uint64, w *waiter) {
	first := s.waiters[stamp]
	for at := &first; *at != nil; at = &(*at).next {
		if *at == w {
			*at = w.next
			break
		}
	}
	if s.waiters[stamp] = first; first == nil {
		delete(s.waiters, stamp)
	}
	select {
	case <-w.woken:
	default:
	}
}

func (s *Sender) stillPending(cause error) error {
	err := fmt.Errorf("%w: %w", handoff.ErrPending, cause)
	switch {
	case s.ended != nil:
	case s.peer.err != nil:
		return fmt.Errorf("%w; %w", err, s.peer.err)
	case s.window.why != nil:
		// As text, since it may be about another operation.
		return fmt.Errorf("%w; %s put off %q: %s", err, s.config.To, s.window.why.ID, outcome.Err(s.window.why).Error())
	}
	return err
}

// wake gives an item's answer to those who wait for it, if there are any.
func (s *Sender) wake(it *item) bool {
	w := s.waiters[it.Stamp]
	if w == nil {
		return false
	}
	delete(s.waiters, it.Stamp)
	for w != nil {
		if w.tells {
			s.tell(it.Stamp, it.result)
		}
		next := w.next // w is not ours once it is woken
		w.answer = it.result
		s.store.Waking()
		w.woken <- struct{}{}
		w = next
	}
	return true
}

// end wakes all waiters, now and from now on, with the reason why no answer will come.
func (s *Sender) end(reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended != nil {
		return
	}
	s.ended, s.peer.connected = reason, false
	for _, w := range s.waiters {
		for ; w != nil; w = w.next {
			w.woken <- struct{}{} // with no answer, it waits for the lock before it goes
		}
	}
	clear(s.waiters)
	s.progress.Raise()
	s.statusChanged()
}

// tell notes that the app knows of a refusal, so that it need not be held. An
// app with an OnResult is told by that alone.
func (s *Sender) tell(stamp uint64, result *wire.Result) {
	if result.Status != wire.Accepted && s.config.OnResult == nil {
		s.told[stamp] = result.ID
		s.recordSoon(time.Now())
		s.statusChanged()
	}
}

func (s *Sender) storedAnswer(ctx context.Context, id string, stamp uint64) (*wire.Result, error) {
	var row indexRow
	err := s.store.View(ctx, func(tx *store.Tx) error {
		if row, _ = getIndex(tx, id); row.stamp != stamp || row.result == nil {
			return fmt.Errorf("%w: it finished longer ago than the retention period", handoff.ErrNotFound)
		}
		return nil
	})
	if err == nil && row.held {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tell(stamp, row.result)
	}
	return row.result, err
}
