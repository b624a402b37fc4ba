//go:build faults && linux

package reliability

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/outcome"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

// errBroken marks a broken promise, as opposed to a test that could not run.
var errBroken = errors.New("a promise is broken")

func broken(format string, args ...any) error {
	return fmt.Errorf("%w: %w", errBroken, fmt.Errorf(format, args...))
}

// audit opens both sides once no child runs, lets the queues drain, and checks
// the stores against what the apps were told. It returns the number of operations.
func (w *witness) audit() (total int, err error) {
	r, err := w.openReceiver(nil)
	if err != nil {
		return 0, broken("%w", err)
	}
	served := make(chan error, 1)
	go func() { served <- r.Serve(context.Background()) }()
	defer func() { err = errors.Join(err, r.Close(), <-served) }()
	answers := map[string][]uint64{}
	for index := range w.senders {
		tickets, err := w.drain(index)
		if err != nil {
			return 0, broken("sender %d: %w", index, err)
		}
		if err := w.checkRecords(index, tickets); err != nil {
			return 0, broken("sender %d: %w", index, err)
		}
		answers[senderName(index)], total = tickets, total+len(tickets)
	}
	return total, checkEffects(r, answers)
}

// drain returns the answers in an outbox. That may hold operations whose
// Enqueue never returned, which is allowed.
func (w *witness) drain(index int) (tickets []uint64, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	s, err := sender.Open(ctx, w.senderConfig(index))
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.Flush(ctx); err != nil {
		return nil, err
	}
	told := w.senders[index]
	for n := 1; ; n++ {
		ticket, err := ticketOf(stored(s, n))
		if errors.Is(err, handoff.ErrNotFound) && n > told.enqueued {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%d were enqueued, but: %w", told.enqueued, err)
		}
		if n <= len(told.tickets) && told.tickets[n-1] != ticket {
			return nil, fmt.Errorf("the answer to operation %d changed", n)
		}
		tickets = append(tickets, ticket)
	}
	if err := s.Close(); err != nil || !countsAnswers(index) || len(tickets) == 0 {
		return tickets, err
	}
	return tickets, checkCount(w.outboxPath(index), len(tickets))
}

// checkRecords asks the receiver for each answer again. A refusal has no effect that could show its loss.
func (w *witness) checkRecords(index int, tickets []uint64) error {
	hello := rig.Hello(0, 0)
	hello.From = senderName(index)
	p := worldAt(w.t, w.Root).Connect(hello)
	defer p.Close()
	n := 0
	for some := range slices.Chunk(tickets, 500) {
		var lookups []wire.Message
		for i := range some {
			lookups = append(lookups, &wire.Lookup{ID: string(idOf(n + i + 1))})
		}
		p.Send(lookups...)
		for _, want := range some {
			n++
			result := rig.Next[*wire.Result](p)
			if ticket, _ := ticketOf(outcome.Value[uint64](result)); ticket != want {
				return fmt.Errorf("the receiver's answer to operation %d changed, to %s", n, rig.Describe(result))
			}
		}
	}
	return nil
}

func checkCount(path string, answers int) error {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Minute})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if told := tx.Bucket([]byte("told")); told == nil || told.Sequence() != uint64(answers) {
			return fmt.Errorf("OnResult did not count each of %d answers once", answers)
		}
		return nil
	})
}

// checkEffects wants one effect for each accepted operation, in order, with the ticket that its sender holds.
func checkEffects(r *receiver.Receiver, answers map[string][]uint64) error {
	last := map[string]int{}
	next := func(from string) int {
		if refused(last[from] + 1) {
			return last[from] + 2
		}
		return last[from] + 1
	}
	return r.View(context.Background(), func(tx *receiver.Tx) error {
		for _, row := range tx.Bucket("effects").Range(nil, nil) {
			n, ticket, from := int(binary.BigEndian.Uint64(row)), binary.BigEndian.Uint64(row[8:]), string(row[16:])
			switch {
			case n != next(from):
				return broken("%s: the effect of operation %d follows that of %d", from, n, last[from])
			case n > len(answers[from]):
				return broken("%s: operation %d had an effect, and is not in the outbox", from, n)
			case ticket != answers[from][n-1]:
				return broken("%s: the effect of operation %d is not the one that was answered", from, n)
			}
			last[from] = n
		}
		for from, tickets := range answers {
			if next(from) <= len(tickets) {
				return broken("%s: operation %d was accepted, and has no effect", from, next(from))
			}
		}
		return nil
	})
}
