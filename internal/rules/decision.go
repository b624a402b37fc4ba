package rules

import (
	"slices"
	"time"

	"github.com/localhandoff/handoff/wire"
)

// A Decision says what the receiver must write for an operation, and do next.
// All the writes go in the transaction that the facts were read from (R11).
type Decision struct {
	Next   Next
	Answer wire.Result // without its ID

	Marks        Marks
	RecordChange RecordChange
	Record       Record // for PutRecord
	Version      uint64 // the resource's new one, or 0

	Notice         Notice
	WaitsForMemory bool // the answer is retry for want of it, so some should be kept for the next try
}

// Next is what follows the writes of a [Decision].
type Next int

// What can follow.
const (
	SendAnswer    Next = iota // once the writes are synced (R12)
	DecodePayload             // and then ask Decide again
	CallHandler               // and then ask Conclude
)

// A RecordChange says what becomes of the operation's record.
type RecordChange int

// The changes.
const (
	KeepRecord RecordChange = iota
	PutRecord
	DeleteRecord
)

// A Notice is something about a [Decision] that the app's developer should hear of.
type Notice int

// The notices.
const (
	NoNotice      Notice = iota
	AppsDisagree         // about a kind or its payload
	KeepsDying           // the operation is ended because it kills the process
	SystemIsShort        // the handler met a fault that should pass
	HandlerHasFailed
)

// answer stores nothing.
func (f *Facts) answer(answer wire.Result) Decision {
	return Decision{Answer: answer, Marks: f.Marks}
}

// answerFromRecord gives a final answer that leaves the stored result as it is.
// The record lists this copy, and the marks count it (R4, R13).
func (f *Facts) answerFromRecord(answer wire.Result) Decision {
	d := Decision{Answer: answer, Marks: f.Marks, Record: f.Record}
	d.Marks.Last = max(d.Marks.Last, f.Op.Stamp)
	if f.Op.Stamp != 0 && !f.Record.lists(f.origin()) {
		d.Record.Answered = append(slices.Clip(f.Record.Answered), f.origin())
		d.RecordChange = PutRecord
	}
	return d
}

// storeResult makes a final answer the record's result.
func (f *Facts) storeResult(result wire.Result) Decision {
	d := f.answerFromRecord(result)
	d.Record = Record{Fingerprint: f.Fingerprint, Age: f.Age, Answered: d.Record.Answered, Result: result}
	d.RecordChange = PutRecord
	return d
}

// storeRefusal stores the receiver's own rejection. That must not claim that there
// was no effect if an external handler may have had one (X4).
func (f *Facts) storeRefusal(refusal wire.Result, notice Notice) Decision {
	if f.Record.hasStart() {
		refusal.Status = wire.Forgotten
	}
	d := f.storeResult(refusal)
	d.Notice = notice
	return d
}

func rejected(code, message string) wire.Result {
	if code == "" {
		code = string(wire.Rejected)
	}
	return wire.Result{Status: wire.Rejected, Code: wire.Clip(code, wire.MaxText), Message: wire.Clip(message, wire.MaxMessage)}
}

// retry rounds the wait up to whole milliseconds.
func retry(wait time.Duration, message string) wire.Result {
	result := wire.Result{Status: wire.Retry, Message: wire.Clip(message, wire.MaxMessage)}
	if wait > 0 {
		result.Wait = uint64((wait-1)/time.Millisecond) + 1
	}
	return result
}

// shortageWait is the wait before another try, when the system lacks something.
const shortageWait = time.Second

// RetryAfterShortage is the answer while the system lacks memory, disk space or the like (R9).
func RetryAfterShortage(message string) wire.Result { return retry(shortageWait, message) }
