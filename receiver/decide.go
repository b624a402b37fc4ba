package receiver

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/clip"
	"github.com/localhandoff/handoff/internal/deaths"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

const shuttingDown = "the receiver is shutting down"

// A decision applies the rules of SPEC.md to one sender's operations, one at a
// time, inside a write transaction.
type decision struct {
	*stream
	tx    *store.Tx
	marks marks
	undo  []undo // room for each handler's log in turn

	handlerTx *Tx // set while a handler runs

	op          *wire.Op
	key         []byte
	fingerprint [sha256.Size]byte
	deathKey    deaths.Key
	record      record
}

func (d *decision) load(op *wire.Op) {
	d.op, d.key, d.fingerprint = op, recordKey(d.tx, d.from, op.ID), op.Fingerprint()
	d.deathKey = deaths.KeyOf(d.key)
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
	if refusal, refused := d.screen(); refused {
		return d.refuse(refusal), nil
	}
	// This comes before the payload is decoded, which can run the app's code too.
	if answer, answered := d.checkDeaths(); answered {
		return answer, nil
	}
	if d.lacksRoom() {
		return retry(passingFaultWait, "other external handlers hold all the memory for large payloads"), nil
	}
	call, refusal := d.admit()
	if call == nil {
		return d.refuse(refusal), nil
	}
	if wait := record.waitLeft(d.failureWaits); wait > 0 && !d.impatient {
		return retry(wait, "the handler failed a moment ago"), nil
	}
	return wire.Result{}, call
}

// screen returns the library's reason to refuse the operation, whatever its payload.
func (d *decision) screen() (refusal wire.Result, found bool) {
	op, h := d.op, d.handlers[d.op.Kind]
	// An external handler that may have had its effect must be asked again.
	if d.record.starts == 0 {
		switch {
		case op.Stamp != 0 && op.Stamp <= d.marks.last:
			return rejected(handoff.CodeStale, "it comes from a restored or copied outbox, and never ran"), true
		case op.Cancel:
			return rejected(handoff.CodeCancelled, "the sender cancelled it"), true
		case op.Deadline != nil && d.tx.Now().UnixMilli() > int64(*op.Deadline):
			return rejected(handoff.CodeDeadlinePassed, "its deadline has passed"), true
		}
	}
	switch field, unknown := op.Unsupported(); {
	case unknown:
		return rejected(handoff.CodeUnsupported, fmt.Sprintf("%s does not know the field %.255q", d.name, field)), true
	case h == nil:
		return d.disagree(handoff.CodeUnknownKind, fmt.Sprintf("%s has no handler for %q", d.name, op.Kind)), true
	case h.place == external && op.Resource != "":
		return rejected(handoff.CodeUnsupported, fmt.Sprintf("the handler for %q keeps no resource versions", op.Kind)), true
	}
	return refusal, false
}

// admit returns the handler's call, or the refusal if the payload or the precondition does not fit.
func (d *decision) admit() (call invocation, refusal wire.Result) {
	op := d.op
	call, problem := d.bind()
	if call == nil {
		return nil, d.disagree(handoff.CodeBadPayload, problem)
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

// disagree is a refusal which means that the two apps disagree. The message is
// not logged, since it could quote the payload.
func (d *decision) disagree(code, message string) wire.Result {
	d.logFor(d.op).Warn("refused an operation", "code", code)
	return rejected(code, message)
}

// conclude turns a handler's verdict into the answer. Any writes of a handler
// that did not succeed have been undone.
func (d *decision) conclude(v verdict) wire.Result {
	switch {
	case v.ending == succeeded:
		result := wire.Result{Status: wire.Accepted, Body: v.body}
		if d.op.Resource != "" {
			result.Version = new(bump(d.tx, d.op.Resource))
		}
		return d.finish(result)
	case v.ending == putOff:
		return retry(v.wait, v.message)
	case d.life.Err() != nil:
		return retry(0, shuttingDown)
	case v.ending == refused:
		return d.finish(rejected(v.code, v.message))
	case v.ending == passingFault:
		d.logFor(d.op).Warn("a handler met a fault that should pass", "error", v.message)
		return retry(passingFaultWait, v.message)
	}
	return d.countFailure(v)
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
	d.forgetDeaths()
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

func retry(wait time.Duration, message string) wire.Result {
	result := wire.Result{Status: wire.Retry, Message: clip.Text(message, wire.MaxMessage)}
	if wait > 0 {
		result.Wait = uint64((wait-1)/time.Millisecond) + 1
	}
	return result
}
