package rig

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

// Write adds a line to the receiver's journal, and gives its number. It is not
// idempotent, so the journal shows every effect and their order.
var Write = handoff.NewKind[string, uint64]("journal.write")

// Refusal is the code with which [WriteLine] rejects.
const Refusal = "refused"

// WriteLine is the handler for [Write]. It always writes the line, and then goes
// wrong if the line's first word is reject, retry, fail or panic.
func WriteLine(tx *receiver.Tx, line string) (uint64, error) {
	journal := tx.Bucket("journal")
	n := journal.NextSequence()
	if err := journal.Put(binary.BigEndian.AppendUint64(nil, n), []byte(line)); err != nil {
		return 0, err
	}
	switch word, _, _ := strings.Cut(line, " "); word {
	case "reject":
		return 0, handoff.Reject(Refusal, line)
	case "retry":
		return 0, handoff.Retry(10*time.Millisecond, errors.New(line))
	case "fail":
		return 0, errors.New(line)
	case "panic":
		panic(line)
	}
	return n, nil
}

// Journal returns the lines that have been written.
func (w *World) Journal(r *receiver.Receiver) (lines []string) {
	w.T.Helper()
	w.Must(r.View(w.Ctx, func(tx *receiver.Tx) error {
		for _, line := range tx.Bucket("journal").Range(nil, nil) {
			lines = append(lines, string(line))
		}
		return nil
	}))
	return lines
}

// WantJournal ends the test unless the journal holds just these lines.
func (w *World) WantJournal(r *receiver.Receiver, want ...string) {
	w.T.Helper()
	if got := w.Journal(r); !slices.Equal(got, want) {
		w.T.Fatalf("the journal holds %.40q; want %.40q", got, want)
	}
}

// AwaitJournal is like [World.WantJournal], once the journal is long enough.
func (w *World) AwaitJournal(r *receiver.Receiver, want ...string) {
	w.T.Helper()
	w.Eventually("the journal has all its lines", func() bool { return len(w.Journal(r)) >= len(want) })
	w.WantJournal(r, want...)
}

// Enqueue adds a [Write] to the outbox.
func (w *World) Enqueue(s *sender.Sender, line string, options ...sender.Option) *sender.Op[uint64] {
	w.T.Helper()
	op, err := sender.Enqueue(w.Ctx, s, Write, line, options...)
	w.Must(err)
	return op
}

// WantLine ends the test unless op is accepted as line number n.
func (w *World) WantLine(op *sender.Op[uint64], n uint64) {
	w.T.Helper()
	if got, err := op.Wait(w.Ctx); err != nil || got != n {
		w.T.Fatalf("operation %s gave %d, %v; want %d", op.ID(), got, err, n)
	}
}

// WantRejection ends the test unless err is a rejection with that code.
func (w *World) WantRejection(err error, code string) handoff.Rejection {
	w.T.Helper()
	rejection, ok := errors.AsType[*handoff.Rejection](err)
	if !ok || rejection.Code != code {
		w.T.Fatalf("got error %v; want a rejection with the code %s", err, code)
	}
	return *rejection
}

// ErrOf returns the error of a call that also gives a value.
func ErrOf[T any](_ T, err error) error { return err }
