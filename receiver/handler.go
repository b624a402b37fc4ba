package receiver

import (
	"context"
	"fmt"
	"maps"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// A Call describes the operation for which a handler runs.
type Call struct {
	ID   handoff.ID
	From string // the sending app's name, as it gave it
	PID  int    // the sending process; 0 if the operation came from a drop file, or the system does not say

	// Key is set for an external handler. It is the same in every call for one
	// operation, and differs between operations: 32 hexadecimal digits.
	Key string
	// Attempt is set for an external handler. It is 1 unless an earlier call may
	// have had its effect.
	Attempt int
}

// Handle registers the handler for a kind whose effect is writes to tx. The
// writes and the result are committed together, so they happen once.
//
// The handler's error decides what the sender is told:
//
//   - nil: accepted, with the result.
//   - [handoff.Reject]: refused for good.
//   - [handoff.Retry]: not now.
//   - A lack of descriptors, memory or disk space, or a busy SQLite: not now.
//   - Any other: tried again for a minute, then refused with [handoff.CodeFailed].
//     See [Config.FailureWaits].
//   - A panic: the same, but tried only twice more.
//
// With any error its writes are undone. Handlers run one at a time and hold the
// store's write lock, so keep them short. One runs again if the process dies
// before the commit: put anything that is not a write to tx in [Tx.AfterCommit].
//
// Handle panics if the kind's name is invalid or taken, or [Receiver.Serve] has been called.
func Handle[P, R any](r *Receiver, kind handoff.Kind[P, R], handle func(tx *Tx, payload P) (R, error)) {
	register(r, kind, handler{typ: rules.Transactional}, handle)
}

// HandleBolt is like [Handle], but the handler gets a real bbolt transaction,
// and so a commit of its own. It is for existing bbolt code, and for enqueueing
// a follow-up with sender.EnqueueTx. The handler must leave alone the buckets
// that start with "handoff:". The context is as [Tx.Context].
func HandleBolt[P, R any](r *Receiver, kind handoff.Kind[P, R], handle func(ctx context.Context, tx *bbolt.Tx, call Call, payload P) (R, error)) {
	register(r, kind, handler{typ: rules.Transactional, ownCommit: true}, func(tx *Tx, payload P) (R, error) {
		return handle(tx.Context(), tx.store.Native().(*bbolt.Tx), tx.call, payload)
	})
}

// HandleExternal registers the handler for a kind whose effect is outside
// bbolt: in SQLite, a file, a printer. It runs at least once. After a crash, an
// error or a panic it is called again with the same [Call.Key], so store that
// key with the effect and look for it first.
//
// Return [handoff.Reject] or [handoff.Retry] only if the call had no effect. Where
// [Handle] would end in [handoff.CodeFailed], the sender gets [handoff.ErrForgotten].
// Once a call may have had its effect, neither a deadline nor Cancel ends the
// operation: only the handler's answer does.
//
// The handler runs outside any transaction, and for several senders at once. The context ends when
// the receiver shuts down. An operation that names a resource is refused.
func HandleExternal[P, R any](r *Receiver, kind handoff.Kind[P, R], handle func(ctx context.Context, call Call, payload P) (R, error)) {
	register(r, kind, handler{typ: rules.External}, func(tx *Tx, payload P) (R, error) {
		return handle(r.inbox.life, tx.call, payload)
	})
}

// A handler is what the app has registered for a kind.
type handler struct {
	typ       rules.HandlerType
	ownCommit bool // its writes can be undone only by rolling back a whole transaction
	// decode returns the handler's call for a payload.
	decode func(payload []byte) (invocation, error)
}

// An invocation runs a handler. It may panic, and do all else that the app's code can.
type invocation func(*Tx) rules.Verdict

// register completes h with the app's function, and adds it.
func register[P, R any](r *Receiver, kind handoff.Kind[P, R], h handler, handle func(*Tx, P) (R, error)) {
	unmarshal := wire.UnmarshalStrict
	if kind.IsLenient() {
		unmarshal = wire.Unmarshal
	}
	h.decode = func(data []byte) (invocation, error) {
		var payload P
		if err := unmarshal(data, &payload); err != nil {
			return nil, err
		}
		return func(tx *Tx) rules.Verdict {
			result, err := handle(tx, payload)
			return verdictOf(result, tx.errOr(err))
		}, nil
	}
	if err := r.add(kind.Name(), &h); err != nil {
		panic(fmt.Errorf("receiver: cannot handle %q: %w", kind.Name(), err))
	}
}

func (r *Receiver) add(kind string, h *handler) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.serving:
		// A sender would have been told unknown-kind, for good, in the meantime.
		return fmt.Errorf("%s is already serving; register handlers before Serve", r.inbox.name)
	case r.handlers[kind] != nil:
		return fmt.Errorf("%s has a handler for it already", r.inbox.name)
	}
	if err := wire.CheckText("the kind's name", kind); err != nil {
		return err
	}
	r.handlers = maps.Clone(r.handlers) // a stream of Apply's may be reading the old map
	r.handlers[kind] = h
	return nil
}
