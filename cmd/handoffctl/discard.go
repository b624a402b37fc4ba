package main

import (
	"errors"
	"fmt"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/outbox"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/sender"
)

func (a *app) discard(box outbox.Box, to string, force bool) error {
	box.Root, box.To = a.root, to
	place, err := endpoint.New(a.root, to)
	if err != nil {
		return err
	}
	hasRun := !place.NeverRan()
	if hasRun && !force {
		return exit(exitRefused, errors.Join(
			fmt.Errorf("%s has run here, so nothing was discarded", to),
			fmt.Errorf("--force would lose for good the outbox's answers, and all that this lists: %s", outboxCall("list", box))))
	}
	var lost []sender.Entry
	gone, err := box.Discard(a.interruptible(), func(s *sender.Sender) (err error) {
		lost, err = unaccepted(s)
		return err
	})
	if gone == (outbox.Discarded{}) && err == nil {
		return exit(exitRefused, a.noOutbox(box.From, []string{to}))
	}
	var total tally
	rows := make([]entryRow, len(lost))
	for i, entry := range lost {
		rows[i] = rowOfEntry(entry, nil)
		rows[i].To = to
		total.add(rows[i].Status)
		if rows[i].Status == pending {
			rows[i].Status, rows[i].Message = "discarded", ""
		}
	}
	printRows(a, entryHeader, rows)
	_ = a.stdout.Flush() // stdout keeps the error
	switch drops := count(gone.Drops, "drop file"); {
	case gone.Unread != nil:
		a.say("discarded the outbox for %s and %s; what it held could not be read: %v", to, drops, gone.Unread)
	case gone.Outbox:
		a.say("discarded the outbox for %s and %s, with %s and %s", to, drops, count(total.pending, "pending operation"), count(total.refused, "refusal"))
	case gone.Drops > 0 && err == nil:
		a.say("discarded %s; if %s keeps that outbox elsewhere, the work is still in it", drops, box.From)
	case gone.Drops > 0:
		a.say("discarded %s, but not the outbox", drops)
	}
	if hasRun && total.pending > 0 {
		a.say("%s may already have run some of them; handoffctl lookup tells", to)
	}
	return err
}
