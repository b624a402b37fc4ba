package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/outbox"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

// forever keeps these commands from pruning an outbox whose app has a longer retention than the default.
const forever = 100 * 365 * 24 * time.Hour

func boxFlags(flags *pflag.FlagSet, box *outbox.Box, patience time.Duration) {
	fromFlag(flags, &box.From)
	flags.DurationVar(&box.Patience, "lock-wait", patience, "how long to wait for an outbox that another process holds")
}

func (a *app) outboxCommand() *cobra.Command {
	var (
		box        = outbox.Box{Retention: forever}
		wait       time.Duration
		all, force bool
	)
	command := func(use, short string, args cobra.PositionalArgs, work func(args []string) error) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: args, ValidArgsFunction: a.completeName, RunE: a.does(work)}
	}
	list := command("list [NAME]", "List the operations that are pending or were refused, and say why", takes("[NAME]"),
		func(args []string) error {
			_, err := a.listOutboxes(a.interruptible(), box, args, nil)
			return err
		})
	flush := command("flush [NAME]", "Wait for all pending operations, and list what is left", takes("[NAME]"),
		func(args []string) error { return a.flush(box, args, wait) })
	flush.Flags().DurationVar(&wait, "wait", 10*time.Second, "how long to wait for answers")
	cancel := command("cancel NAME ID...", "Ask that pending operations should not run", takes("NAME", "ID..."),
		func(args []string) error { return a.change(box, args, a.cancel) })
	dismiss := command("dismiss NAME ID...|--all|--lost", "Take refused operations off the list, or end the notice of a loss",
		cobra.MatchAll(takes("NAME", "[ID...]"), func(_ *cobra.Command, args []string) error {
			hasIDs := len(args) > 1
			if all && hasIDs || !all && !hasIDs && !box.DismissLoss {
				return errors.New("give either IDs or --all, or give --lost")
			}
			return nil
		}),
		func(args []string) error {
			return a.change(box, args, func(ctx context.Context, s *sender.Sender, ids []handoff.ID) ([]entryRow, error) {
				return nil, dismissRefusals(ctx, s, ids, all)
			})
		})
	dismiss.Flags().BoolVar(&box.DismissLoss, "lost", false, "dismiss the notice that the receiver has lost work, which the outbox's app then never gets")
	dismiss.Flags().BoolVar(&all, "all", false, "dismiss every refused operation")
	discard := command("discard NAME", "Throw away an outbox and its drop files, such as those for a misspelt name", takes("NAME"),
		func(args []string) error { return a.discard(box, args[0], force) })
	discard.Flags().BoolVar(&force, "force", false, "discard it even though that receiver has run here")

	cmd := group("outbox", "See and manage what has been sent and not accepted", list, flush, cancel, dismiss, discard)
	cmd.Long = cmd.Short + `.

An app has one outbox for each receiver NAME. Give --from for another app's,
while that app is closed. Opening an outbox also delivers what it can.`
	boxFlags(cmd.PersistentFlags(), &box, outbox.Brief)
	return cmd
}

// existing returns the outboxes for the receivers named, or for all, leaving out those that do not exist.
func (a *app) existing(box outbox.Box, names []string) (boxes []outbox.Box, err error) {
	receivers, err := endpoint.Outboxes(a.root, box.From)
	for _, to := range receivers {
		if len(names) == 0 || slices.Contains(names, to) {
			box.Root, box.To = a.root, to
			boxes = append(boxes, box)
		}
	}
	return boxes, err
}

// noOutbox names the outboxes that do exist, since a name may be misspelt.
func (a *app) noOutbox(from string, names []string) error {
	// An app whose folder cannot be listed is only left out of the hint.
	if others, _ := endpoint.Outboxes(a.root, from); len(others) > 0 && len(names) > 0 {
		return fmt.Errorf("%s has no outbox for %s in %s, only for %s", from, names[0], a.root, strings.Join(others, ", "))
	}
	apps, _ := endpoint.Apps(a.root)
	apps = slices.DeleteFunc(apps, func(app string) bool {
		outboxes, _ := endpoint.Outboxes(a.root, app)
		return len(outboxes) == 0
	})
	if len(apps) == 0 {
		return fmt.Errorf("%s has no outbox in %s, nor has any other app", from, a.root)
	}
	return fmt.Errorf("%s has no outbox in %s; give --from for an app that has: %s", from, a.root, strings.Join(apps, ", "))
}

// change runs work on the operations that args name, and prints the rows that it returns.
func (a *app) change(box outbox.Box, args []string, work func(context.Context, *sender.Sender, []handoff.ID) ([]entryRow, error)) error {
	boxes, err := a.existing(box, args[:1])
	switch {
	case err != nil:
		return err
	case len(boxes) == 0 && len(args) == 1:
		return nil
	case len(boxes) == 0:
		return exit(exitRefused, a.noOutbox(box.From, args[:1]))
	}
	var rows []entryRow
	ctx := a.interruptible()
	err = boxes[0].Use(ctx, func(s *sender.Sender) (err error) {
		ids := make([]handoff.ID, len(args)-1)
		for i := range ids {
			// A mistyped ID changes nothing, not even the others.
			ids[i] = handoff.ID(args[i+1])
			if _, err := s.Get(ids[i]); err != nil {
				return err
			}
		}
		rows, err = work(ctx, s, ids)
		return err
	})
	for i := range rows {
		rows[i].To = args[0]
	}
	printRows(a, entryHeader, rows)
	if errors.Is(err, handoff.ErrNotFound) || errors.Is(err, errTooLate) || errors.Is(err, errNotFinished) {
		return exit(exitRefused, err)
	}
	return err
}

var (
	errTooLate     = errors.New("it is too late to cancel")
	errNotFinished = errors.New("it is pending, so it cannot be dismissed, only cancelled")
)

func (a *app) cancel(ctx context.Context, s *sender.Sender, ids []handoff.ID) (rows []entryRow, late error) {
	// Cancelling the head lets the next one run, so IDs in the order of a listing are taken from the end.
	for _, id := range slices.Backward(ids) {
		if err := s.Cancel(ctx, id); err != nil {
			return nil, err
		}
	}
	why := settle(ctx, s)
	for _, id := range ids {
		entry, err := s.Get(id)
		if err != nil {
			return nil, err
		}
		r := rowOfEntry(entry, why)
		rows = append(rows, r)
		if r.Status == wire.Accepted || r.Status == wire.Forgotten {
			late = errors.Join(late, fmt.Errorf("operation %q: %w", id, errTooLate))
		}
	}
	return rows, late
}

func dismissRefusals(ctx context.Context, s *sender.Sender, ids []handoff.ID, all bool) error {
	for _, id := range ids {
		if entry, _ := s.Get(id); errors.Is(entry.Err, handoff.ErrPending) {
			return fmt.Errorf("operation %q: %w", id, errNotFinished)
		}
	}
	if all {
		var err error
		if ids, err = idsOf(s.Refused()); err != nil {
			return err
		}
	}
	return outbox.Dismiss(ctx, s, ids)
}

func (a *app) flush(box outbox.Box, names []string, wait time.Duration) error {
	boxes, err := a.existing(box, names)
	if err != nil {
		return err
	}
	ctx, deadline := a.interruptible(), time.Now().Add(wait)
	awaited := map[string]*outbox.Answers{}
	for _, box := range boxes {
		// What goes wrong here does so again below, and is reported there.
		awaited[box.To], _ = box.Await(ctx, time.Until(deadline), func(int) {}, func(s *sender.Sender) ([]handoff.ID, error) {
			return idsOf(s.Pending())
		})
	}
	if ctx.Err() != nil {
		return errors.New("interrupted; what is pending will still be delivered")
	}
	left, err := a.listOutboxes(ctx, box, names, awaited)
	if err != nil {
		return err
	}
	return exit(left.status(), nil)
}
