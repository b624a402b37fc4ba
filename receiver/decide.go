package receiver

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/clip"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// failureWaits are the waits after a handler's first and second failures. The third is final.
var failureWaits = []time.Duration{100 * time.Millisecond, time.Second}

const diskFullWait = time.Second

var errShuttingDown = errors.New("the receiver is shutting down")

// A decision applies the rules of SPEC.md to one sender's operations, one at a
// time, inside a write transaction.
type decision struct {
	*stream
	tx    *store.Tx
	marks marks
	undo  []undo // room for each handler's log in turn

	op          *wire.Op
	key         []byte
	fingerprint [sha256.Size]byte
	record      record
}

func (d *decision) load(op *wire.Op) {
	d.op, d.key, d.fingerprint = op, recordKey(d.tx, d.from, op.ID), op.Fingerprint()
	d.record.get(d.tx, d.key)
}

func (d *decision) stamp() answered { return answered{d.outbox, d.op.Stamp} }

// decide returns the answer to the loaded operation, or else the call of its handler.
func (d *decision) decide() (wire.Result, invocation) {
	op, record := d.op, &d.record
	same := record.fingerprint == d.fingerprint
	switch {
	case d.inProgress(op.ID):
		return wire.Result{Status: wire.InProgress}, nil
	case op.After > d.marks.last:
		return wire.Result{Status: wire.Blocked}, nil
	case op.Stamp != 0 && op.Stamp <= d.marks.pruned && !record.lists(d.stamp()):
		return wire.Result{Status: wire.Forgotten}, nil
	case record.done() && same:
		d.list(false)
		return d.replay(), nil
	case (record.done() || record.starts > 0) && !same:
		d.list(false)
		return wire.Result{Status: wire.Mismatch}, nil
	}
	call, refusal := d.admit()
	if call == nil {
		// These mean that the two apps disagree. The message could quote the payload.
		if refusal.Code == handoff.CodeUnknownKind || refusal.Code == handoff.CodeBadPayload {
			d.log.Warn("refused an operation", "code", refusal.Code, "kind", op.Kind, "from", d.from, "id", op.ID)
		}
		return d.refuse(refusal), nil
	}
	if wait := record.waitLeft(); wait > 0 && !d.impatient {
		return retry(wait, errors.New("the handler failed a moment ago")), nil
	}
	return wire.Result{}, call
}

// admit returns the handler's call, or the library's reason to refuse the operation.
func (d *decision) admit() (call invocation, refusal wire.Result) {
	op, h := d.op, d.handlers[d.op.Kind]
	// An external handler that may have had its effect must be asked again.
	if d.record.starts == 0 {
		switch {
		case op.Stamp != 0 && op.Stamp <= d.marks.last:
			return nil, rejected(handoff.CodeStale, "it comes from a restored or copied outbox, and never ran")
		case op.Cancel:
			return nil, rejected(handoff.CodeCancelled, "the sender cancelled it")
		case op.Deadline != nil && d.tx.Now().UnixMilli() > int64(*op.Deadline):
			return nil, rejected(handoff.CodeDeadlinePassed, "its deadline has passed")
		}
	}
	switch field, unknown := op.Unsupported(); {
	case unknown:
		return nil, rejected(handoff.CodeUnsupported, fmt.Sprintf("%s does not know the field %.255q", d.name, field))
	case h == nil:
		return nil, rejected(handoff.CodeUnknownKind, fmt.Sprintf("%s has no handler for %q", d.name, op.Kind))
	case h.place == external && op.Resource != "":
		return nil, rejected(handoff.CodeUnsupported, fmt.Sprintf("the handler for %q keeps no resource versions", op.Kind))
	}
	if err := store.Call(func() (err error) { call, err = h.bind(op.Payload); return err }); err != nil {
		return nil, rejected(handoff.CodeBadPayload, err.Error())
	}
	if op.IfVersion != nil {
		if current := version(d.tx, op.Resource); current != *op.IfVersion {
			refusal = rejected(handoff.CodePreconditionFailed, fmt.Sprintf("%q has version %d, not %d", op.Resource, current, *op.IfVersion))
			refusal.Version = new(current)
			return nil, refusal
		}
	}
	return call, refusal
}

// conclude turns what a handler returned into the answer. Any writes of a
// handler that failed have been undone.
func (d *decision) conclude(body []byte, err error) wire.Result {
	if err == nil {
		result := wire.Result{Status: wire.Accepted, Body: body}
		if d.op.Resource != "" {
			result.Version = new(bump(d.tx, d.op.Resource))
		}
		return d.finish(result)
	}
	if later, ok := errors.AsType[*handoff.RetryError](err); ok {
		return retry(later.After, later.Cause)
	}
	if d.life.Err() != nil {
		return retry(0, errShuttingDown)
	}
	if refusal, ok := errors.AsType[*handoff.Rejection](err); ok {
		return d.finish(rejected(refusal.Code, refusal.Message))
	}
	if files.IsDiskFull(err) || errors.Is(err, handoff.ErrDiskFull) {
		return retry(diskFullWait, err)
	}
	d.logFailure(d.op, err)
	record := &d.record
	if record.failures >= uint64(len(failureWaits)) {
		return d.refuse(rejected(handoff.CodeFailed, err.Error()))
	}
	record.failures++
	record.failedAt, record.age = time.Now().UnixMilli(), d.tx.Age()
	record.put(d.tx, d.key)
	return retry(failureWaits[record.failures-1], err)
}

// waitLeft is how long the handler must still rest after a failure. A clock that
// has jumped either way ends the wait.
func (r *record) waitLeft() time.Duration {
	if r.failures == 0 {
		return 0
	}
	passed := time.Since(time.UnixMilli(r.failedAt))
	if passed < 0 {
		return 0
	}
	return failureWaits[min(r.failures, uint64(len(failureWaits)))-1] - passed
}

// refuse stores the library's own refusal. That must not claim that there was no
// effect if an external handler may have had one.
func (d *decision) refuse(refusal wire.Result) wire.Result {
	if d.record.starts > 0 {
		refusal.Status = wire.Forgotten
	}
	return d.finish(refusal)
}

// finish stores the operation's final answer.
func (d *decision) finish(result wire.Result) wire.Result {
	d.record.fingerprint, d.record.age, d.record.result = d.fingerprint, d.tx.Age(), result
	d.list(true)
	return result
}

// list notes that the stamp has its final answer, and writes the record if it has changed.
func (d *decision) list(changed bool) {
	if d.op.Stamp != 0 && !d.record.lists(d.stamp()) {
		d.record.answered, changed = append(d.record.answered, d.stamp()), true
	}
	if d.marks.last = max(d.marks.last, d.op.Stamp); changed {
		d.record.put(d.tx, d.key)
	}
}

func (d *decision) replay() wire.Result {
	result := d.record.result
	result.Replayed = true
	return result
}

func (d *decision) lookup(id string) wire.Result {
	switch d.record.get(d.tx, recordKey(d.tx, d.from, id)); {
	case d.record.done():
		return d.replay()
	case d.record.starts > 0:
		return wire.Result{Status: wire.InProgress}
	}
	return wire.Result{Status: wire.Unknown}
}

func rejected(code, message string) wire.Result {
	if code == "" {
		code = string(wire.Rejected)
	}
	return wire.Result{Status: wire.Rejected, Code: clip.Text(code, wire.MaxText), Message: clip.Text(message, wire.MaxMessage)}
}

func retry(wait time.Duration, cause error) wire.Result {
	result := wire.Result{Status: wire.Retry}
	if wait > 0 {
		result.Wait = uint64((wait-1)/time.Millisecond) + 1
	}
	if cause != nil {
		result.Message = clip.Text(cause.Error(), wire.MaxMessage)
	}
	return result
}
