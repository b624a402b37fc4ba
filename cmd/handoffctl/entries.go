package main

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/outbox"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/sender"
)

const entryHeader = "TO ID KIND STATUS PAYLOAD"

// An entryRow is an operation in an outbox.
type entryRow struct {
	To string `json:"to"`
	answer
	Kind      string `json:"kind"`
	Cancelled bool   `json:"cancel_requested,omitempty"`
	payload
}

// rowOfEntry takes why the outbox's pending operations are held up.
func rowOfEntry(e sender.Entry, why error) entryRow {
	r := entryRow{answer: answerOfEntry(e), Kind: e.Kind, Cancelled: e.Cancelled, payload: payloadOf(e.Payload)}
	if r.Status == pending {
		r.Message = holdUp(why)
	}
	return r
}

func (r entryRow) cells() []any {
	status := joinSome(": ", string(r.Status), r.Code)
	if r.Cancelled {
		status += ": cancel requested"
	}
	return []any{r.To, r.ID, r.Kind, status, shorten(r.text(), 40)}
}

// settle gives a sender that has just opened the time to learn where things stand.
func settle(ctx context.Context, s *sender.Sender) (why error) {
	for {
		why = outbox.Deliver(ctx, s, time.Second, func() bool { return s.Status().Pending == 0 })
		// The first attempt to connect has a time limit of its own.
		if status := s.Status(); why != nil || status.Connected || status.Pending == 0 || ctx.Err() != nil {
			return why
		}
	}
}

func idsOf(entries iter.Seq2[sender.Entry, error]) (ids []handoff.ID, _ error) {
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		ids = append(ids, entry.ID)
	}
	return ids, nil
}

// listOutboxes goes on after an outbox that cannot be read. It does not wait
// again for a receiver whose name is in awaited.
func (a *app) listOutboxes(ctx context.Context, box outbox.Box, names []string, awaited map[string]*outbox.Answers) (total tally, _ error) {
	boxes, failure := a.existing(box, names)
	if len(boxes) == 0 && failure == nil {
		a.complain(a.noOutbox(box.From, names))
		return total, nil
	}
	var rows, heads []entryRow
	for _, box := range boxes {
		var entries []sender.Entry
		var why error
		var lost bool
		failure = errors.Join(failure, box.Use(ctx, func(s *sender.Sender) (err error) {
			if answers := awaited[box.To]; answers != nil {
				why = answers.Why
			} else {
				why = settle(ctx, s)
			}
			lost = s.Status().Lost
			entries, err = unaccepted(s)
			return err
		}))
		if lost {
			a.sayLost(box)
		}
		for i, entry := range entries {
			r := rowOfEntry(entry, why)
			r.To = box.To
			total.add(r.Status)
			if r.Status == pending && (i == 0 || rows[len(rows)-1].Status != pending) {
				heads = append(heads, r)
			}
			rows = append(rows, r)
		}
	}
	printRows(a, entryHeader, rows)
	if a.json {
		return total, failure
	}
	_ = a.stdout.Flush() // stdout keeps the error
	for _, head := range heads {
		a.say("pending for %s: %s", head.To, head.Message)
	}
	if len(rows) == 0 && failure == nil {
		a.say("nothing from %s is pending or refused", box.From)
	}
	return total, failure
}

// unaccepted returns the refused operations and then the pending ones, oldest
// first. It reads them in the other order, so as to miss none that is refused meanwhile.
func unaccepted(s *sender.Sender) ([]sender.Entry, error) {
	var waiting, refused []sender.Entry
	for entry, err := range s.Pending() {
		if err != nil {
			return nil, err
		}
		waiting = append(waiting, entry)
	}
	answered := map[handoff.ID]bool{}
	for entry, err := range s.Refused() {
		if err != nil {
			return nil, err
		}
		refused, answered[entry.ID] = append(refused, entry), true
	}
	return append(refused, slices.DeleteFunc(waiting, func(e sender.Entry) bool { return answered[e.ID] })...), nil
}
