package sender

import (
	"fmt"
	"slices"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/outcome"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// An Entry is an operation as the outbox knows it.
type Entry struct {
	ID   handoff.ID
	Kind string
	// Err is nil if the operation was accepted, and [handoff.ErrPending] while it
	// has no final answer. Otherwise it is the error that [Op.Wait] returns.
	Err error
	// Version is the version of the operation's resource: the new one if it was
	// accepted, and the current one if its precondition failed.
	Version uint64
	// Replayed says that the receiver gave the answer from its store, because it
	// had seen the operation before.
	Replayed bool
	// Cancelled says that a pending operation has a request to cancel it.
	Cancelled bool

	// Payload is CBOR. It is kept while the operation is pending, or is refused
	// and the app has not been told. OnResult always gets it, so it is also
	// kept while that is due. Otherwise it is nil.
	Payload []byte
	// Result is CBOR, if the operation was accepted.
	Result []byte
}

// DecodePayload decodes the payload into the value that v points to.
func (e Entry) DecodePayload(v any) error {
	if e.Payload == nil {
		return fmt.Errorf("the payload of operation %q is no longer kept", e.ID)
	}
	return wire.Unmarshal(e.Payload, v)
}

// DecodeResult decodes the result into the value that v points to, or returns Err.
func (e Entry) DecodeResult(v any) error {
	if e.Err != nil {
		return e.Err
	}
	return outcome.Decode(string(e.ID), e.Result, v)
}

// entryOf copies what the sender may still send or store.
func entryOf(op *rules.Operation) Entry {
	e := Entry{ID: handoff.ID(op.ID), Kind: op.Kind}
	if len(op.Payload) > 0 {
		e.Payload = slices.Clone(op.Payload)
	}
	if op.Result == nil {
		e.Err = handoff.ErrPending
		e.Cancelled = op.Cancel
		return e
	}
	e.Err = outcome.Err(op.Result)
	e.Version = outcome.Version(op.Result)
	e.Replayed = op.Result.Replayed
	e.Result = slices.Clone(op.Result.Body)
	return e
}
