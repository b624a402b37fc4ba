package receiver

import (
	"context"
	"fmt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/outcome"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// Apply decides one operation as if the app had sent it to itself, through the
// real store and with no socket. It is for testing handlers, and needs no Serve.
// An empty id gets a new one; the same id again gets the stored result.
//
// The errors are those of a sender's Wait. For an answer that is not final, such
// as after a handler's first failure, it is a *[handoff.RetryError]; the next
// call need not wait. See [Config.FailureWaits] for how many calls make it final.
func Apply[P, R any](ctx context.Context, r *Receiver, kind handoff.Kind[P, R], id handoff.ID, payload P) (result R, err error) {
	if id == "" {
		id = handoff.NewID()
	}
	op := &wire.Op{ID: string(id), Kind: kind.Name()}
	op.Payload, err = wire.Marshal(payload, wire.MaxPayload)
	if err != nil {
		return result, fmt.Errorf("the payload of %q: %w", op.Kind, err)
	}
	answer, err := r.apply(ctx, op)
	if err != nil {
		return result, fmt.Errorf("applying %q: %w", op.Kind, err)
	}
	return outcome.Value[R](answer)
}

func (r *Receiver) apply(ctx context.Context, op *wire.Op) (answer *wire.Result, err error) {
	if err := store.CheckContext(ctx); err != nil {
		return nil, err
	}
	if err := wire.Check(op); err != nil {
		return nil, err
	}
	if err := r.enter(); err != nil {
		return nil, err
	}
	defer r.work.Done()
	s := r.newStream(applySource{}, r.inbox.name)
	s.skipWaits = true
	defer s.end()
	for answers, err := range s.answer(ctx, &burst{messages: []hashed{hash(op)}}) {
		if err != nil {
			return nil, err
		}
		if len(answers) > 0 {
			answer = new(answers[0])
		}
	}
	return answer, nil
}

// applySource is the [source] of an Apply, which is never withdrawn.
type applySource struct{}

func (applySource) hasWithdrawn() bool          { return false }
func (applySource) withdrawal() <-chan struct{} { return nil }
func (applySource) awaitExternal(call func())   { call() }
