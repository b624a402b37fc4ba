package sender

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/outcome"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

// A waiter is a call of Wait or Flush whose answer has not come.
type waiter struct {
	tells bool // it will pass the answer on to the app
	done  wait.Signal

	// These are set before done is raised, unless the sender has ended.
	answer *wire.Result
	among  *wokenCallers
}

// await waits for the answer to a stamp. It returns nil for one that is Settled.
func (t *tracker) await(ctx context.Context, stamp uint64, tells bool) (*wire.Result, error) {
	if err := store.CheckNesting(ctx); err != nil {
		return nil, err
	}
	answer, w, err := t.answerOrWaiter(stamp, tells)
	if w == nil {
		return answer, err
	}
	if !w.done.Wait(ctx) || w.answer == nil {
		if err := t.stopWaiting(stamp, w, ctx.Err()); err != nil {
			return nil, err
		}
	}
	w.among.running()
	return w.answer, nil
}

func (t *tracker) answerOrWaiter(stamp uint64, tells bool) (*wire.Result, *waiter, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	place, op := t.window.Locate(stamp)
	switch {
	case place == rules.Settled:
		return nil, nil, nil
	case place == rules.Answered:
		if tells {
			t.tell(stamp, op.Result)
		}
		return op.Result, nil, nil
	case t.ended != nil:
		return nil, nil, t.errPending(nil)
	}
	w := &waiter{tells: tells, done: wait.NewSignal()}
	t.waiters[stamp] = append(t.waiters[stamp], w)
	return nil, w, nil
}

// stopWaiting returns nil if the answer has come after all.
func (t *tracker) stopWaiting(stamp uint64, w *waiter, cause error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w.answer != nil {
		return nil
	}
	t.waiters[stamp] = slices.DeleteFunc(t.waiters[stamp], func(other *waiter) bool { return other == w })
	if len(t.waiters[stamp]) == 0 {
		delete(t.waiters, stamp)
	}
	return t.errPending(cause)
}

// errPending says why a wait has ended, and what is known of why no answer has come.
func (t *tracker) errPending(cause error) error {
	if t.ended != nil {
		return fmt.Errorf("%w: %w", handoff.ErrPending, t.ended)
	}
	err := fmt.Errorf("%w: %w", handoff.ErrPending, cause)
	if t.peer.err != nil {
		return fmt.Errorf("%w; %w", err, t.peer.err)
	}
	if putOff := t.window.PutOff(); putOff != nil {
		// As text, since it may be about another operation.
		return fmt.Errorf("%w; %s put off %q: %s", err, t.to, putOff.ID, outcome.Err(putOff).Error())
	}
	return err
}

// wakeWaiters gives an operation's answer to those who wait for it, and reports whether there are any.
func (t *tracker) wakeWaiters(op *rules.Operation, woken *wokenCallers) bool {
	waiters := t.waiters[op.Stamp]
	delete(t.waiters, op.Stamp)
	for _, w := range waiters {
		if w.tells {
			t.tell(op.Stamp, op.Result)
		}
		w.answer = op.Result
		w.among = woken.add()
		w.done.Raise()
	}
	return len(waiters) > 0
}

// end wakes all waiters, now and from now on, with the reason why no answer will come.
func (t *tracker) end(reason error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended != nil {
		return
	}
	t.ended = reason
	for _, waiters := range t.waiters {
		for _, w := range waiters {
			w.done.Raise()
		}
	}
	clear(t.waiters)
	t.changed()
}

// tell notes that Wait returns an answer. If that is a refusal, the app knows of it
// and it need not be held. An app with an OnResult is told by that alone.
func (t *tracker) tell(stamp uint64, answer *wire.Result) {
	if answer.Status != wire.Accepted && !t.hasOnResult {
		t.window.Tell(stamp, answer.ID, time.Now())
		t.changed()
	}
}

// tellStored is tell for an answer that Wait has read from the store.
func (t *tracker) tellStored(stamp uint64, answer *wire.Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tell(stamp, answer)
}
