package rules

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/wire"
)

// DefaultFailureWaits add up to a minute (R10).
var DefaultFailureWaits = []time.Duration{
	100 * time.Millisecond, 200 * time.Millisecond, 400 * time.Millisecond, 800 * time.Millisecond, 1500 * time.Millisecond,
	3 * time.Second, 6 * time.Second, 12 * time.Second, 16 * time.Second, 20 * time.Second,
}

// bugWaits is how many of the waits a handler with a bug gets.
const bugWaits = 2

// ShuttingDown is the message of the answers that a receiver gives as it closes.
const ShuttingDown = "the receiver is shutting down"

// A Verdict is how one call of a handler ended. It holds only plain values, since
// the methods of a handler's error are the app's code too, and may do anything.
type Verdict struct {
	Ending  Ending
	Body    []byte        // of a success
	Code    string        // of a rejection
	Message string        // of anything but a success
	Wait    time.Duration // that the handler asked for
	Stack   string        // of a panic
}

// An Ending is the sort of a [Verdict].
type Ending int

// The ways in which a call can end.
const (
	Succeeded  Ending = iota + 1
	Rejected          // by its own Reject, so it had no effect
	AskedRetry        // by its own Retry, so it had no effect
	Shortage          // the system lacks something for now
	Failed            // with any other error
	Bug               // no waiting mends it: a panic, or a result that cannot be sent
)

// callHandler is R6. An external handler's start must be synced before the call (X1).
func (f *Facts) callHandler() Decision {
	d := Decision{Next: CallHandler, Marks: f.Marks}
	if f.Handler != External {
		return d
	}
	d.RecordChange = PutRecord
	d.Record = f.Record
	if !f.Record.hasStart() {
		d.Record.CallKey = f.callKey()
	}
	d.Record.Starts++
	d.Record.Fingerprint = f.Fingerprint
	d.Record.Age = f.Age
	return d
}

// callKey makes the idempotency key for an external handler (X5).
func (f *Facts) callKey() [16]byte {
	identity := append([]byte(nil), f.Outbox[:]...)
	identity = binary.BigEndian.AppendUint64(identity, f.Op.Stamp)
	identity = Key{f.From, f.Op.ID}.AppendTo(identity)
	sum := sha256.Sum256(identity)
	return [16]byte(sum[:])
}

// Conclude applies R7 to R10 to the verdict on a handler's call. The facts are as
// they stand after the call. Unless it succeeded, its writes have been undone.
func Conclude(f *Facts, v Verdict) Decision {
	switch {
	case v.Ending == Succeeded: // R7
		return f.accept(v.Body)
	case v.Ending == AskedRetry: // R9
		return f.putOff(retry(v.Wait, v.Message))
	case f.ShuttingDown: // R9: any error, even a rejection, may come from the handler's ended context
		return f.answer(retry(0, ShuttingDown))
	case v.Ending == Rejected: // R8
		return f.storeResult(rejected(v.Code, v.Message))
	case v.Ending == Shortage: // R9
		d := f.answer(RetryAfterShortage(v.Message))
		d.Notice = SystemIsShort
		return d
	}
	return f.countFailure(v) // R10
}

func (f *Facts) accept(body []byte) Decision {
	result := wire.Result{Status: wire.Accepted, Body: body}
	if f.Op.Resource == "" {
		return f.storeResult(result)
	}
	version := NextVersion(f.Version, f.Now)
	result.Version = new(version)
	d := f.storeResult(result)
	d.Version = version
	return d
}

// putOff takes back the start of an external handler's call, which had no effect (X2).
func (f *Facts) putOff(answer wire.Result) Decision {
	d := f.answer(answer)
	if f.Handler != External || !f.Record.hasStart() {
		return d
	}
	d.Record = f.Record
	d.Record.Starts--
	d.RecordChange = PutRecord
	if d.Record.Starts == 0 && d.Record.Failures == 0 {
		d.RecordChange = DeleteRecord
	}
	return d
}

// countFailure answers retry, until the handler has used up its tries.
func (f *Facts) countFailure(v Verdict) Decision {
	waits := f.FailureWaits
	if v.Ending == Bug {
		waits = waits[:min(len(waits), bugWaits)]
	}
	if f.Record.Failures >= uint64(len(waits)) {
		return f.storeRefusal(rejected(handoff.CodeFailed, v.Message), HandlerHasFailed)
	}
	d := f.answer(retry(waits[f.Record.Failures], v.Message))
	d.Notice = HandlerHasFailed
	d.RecordChange = PutRecord
	d.Record = f.Record
	d.Record.Failures++
	d.Record.FailedAt = f.SystemTime.UnixMilli()
	d.Record.Age = f.Age
	return d
}
