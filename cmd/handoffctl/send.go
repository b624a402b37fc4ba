package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/outbox"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

type sendFlags struct {
	box                           outbox.Box
	id, lines, resource, deadline string
	bytes                         []string
	ifVersion                     uint64
	wait                          time.Duration

	options []sender.Option // what the flags above come to, but for the IDs
}

func (a *app) sendCommand() *cobra.Command {
	var f sendFlags
	cmd := &cobra.Command{
		Use:   "send NAME KIND [JSON|-]",
		Short: "Hand an operation to a receiver, and print its result",
		Long: `Hand an operation to the receiver NAME, and print its result.

The operation goes into a durable outbox, and takes effect once and in order,
even if the receiver is closed now. Status 75 says that it has no answer yet: do
not send it again, unless with the same --id.

The payload is JSON, or - to read it from standard input, or null if left out.`,
		Example: `  handoffctl send demo.stockroom stock.add '{"part": "bolt", "n": 3}' --id order-17
  handoffctl send demo.stockroom stock.add --lines parts.jsonl --id import-4
  handoffctl send notes picture.add '{"title": "Cat"}' --bytes png=cat.png`,
		Args:              cobra.MatchAll(takes("NAME", "KIND", "[JSON]"), f.check),
		ValidArgsFunction: a.completeKind,
		RunE:              a.does(func(args []string) error { return a.send(f, args) }),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.id, "id", "", "`ID` that makes it safe to run the command again (default a new one)")
	flags.StringVar(&f.lines, "lines", "", "send each line of a JSON Lines `file`, or of - for standard input")
	flags.StringArrayVar(&f.bytes, "bytes", nil, "put a file's bytes in a field of the payload: `FIELD=FILE`, with . for all of it and - for standard input")
	flags.StringVar(&f.deadline, "deadline", "", "refuse it if its turn comes after this `time`: 90s, or 2030-01-31T17:00:00Z")
	flags.StringVar(&f.resource, "resource", "", "`name` of what the operation changes")
	flags.Uint64Var(&f.ifVersion, "if-version", 0, "refuse it unless --resource has this `version`")
	flags.DurationVar(&f.wait, "wait", 10*time.Second, "how long to wait for answers")
	boxFlags(flags, &f.box, time.Minute)
	return cmd
}

func (f *sendFlags) check(cmd *cobra.Command, args []string) error {
	conditional := cmd.Flags().Changed("if-version")
	switch {
	case f.lines != "" && len(args) > 2:
		return errors.New("give JSON or --lines, not both")
	case f.lines != "" && len(f.bytes) > 0:
		return errors.New("give --bytes or --lines, not both")
	case f.lines != "" && conditional:
		return errors.New("--if-version cannot go with --lines: the first line would change the version for the rest")
	case f.lines != "" && len(f.id) > maxBatchID:
		return fmt.Errorf("with --lines, --id is at most %d bytes", maxBatchID)
	case conditional && f.resource == "":
		return errors.New("--if-version needs --resource")
	case f.ifVersion > wire.MaxInt:
		return fmt.Errorf("--if-version is at most %d", uint64(wire.MaxInt))
	case conditional:
		f.options = append(f.options, sender.IfVersion(f.resource, f.ifVersion))
	case f.resource != "":
		f.options = append(f.options, sender.OnResource(f.resource))
	}
	if f.deadline == "" {
		return nil
	}
	deadline, err := time.Parse(time.RFC3339, f.deadline)
	if err != nil {
		span, err := time.ParseDuration(f.deadline)
		if err != nil || span <= 0 {
			return fmt.Errorf("--deadline: %q is neither a span such as 90s nor a time with a zone, such as 2030-01-31T17:00:00Z", f.deadline)
		}
		deadline = time.Now().Add(span)
	}
	f.options = append(f.options, sender.WithDeadline(deadline))
	return nil
}

func (a *app) send(f sendFlags, args []string) error {
	b, err := a.readBatch(f, args[1], args[2:])
	if err != nil {
		return exit(exitUsage, errors.Join(err, errNothingSent))
	}
	ctx, box := a.interruptible(), f.box
	box.Root, box.To = a.root, args[0]
	answers := &outbox.Answers{}
	if len(b.ids) > 0 {
		progress, remove := a.progressBar(len(b.ids))
		answers, err = box.Await(ctx, f.wait, progress, func(s *sender.Sender) ([]handoff.ID, error) {
			return b.ids, b.enqueue(ctx, s)
		})
		remove()
	}
	if answers == nil {
		return a.notEnqueued(b, err)
	}
	// From here on the status speaks of the operations, lest a script send them again.
	total, refused := a.report(b, answers)
	printed := a.stdout.Flush() == nil
	// Under any other name, the outbox may be that of an app, which needs the notice too.
	box.DismissLoss = answers.Lost && box.From == self
	if answers.Lost {
		a.sayLost(box)
	}
	if printed && (len(refused) > 0 || box.DismissLoss) && ctx.Err() == nil {
		// Refusals and a loss stay in the outbox until they have been printed, or if it is busy.
		box.Patience = outbox.Brief
		_ = box.Use(ctx, func(s *sender.Sender) error { return outbox.Dismiss(context.Background(), s, refused) })
	}
	a.complain(err)
	if total.pending > 0 {
		a.explainPending(f, box, total.pending, answers)
	}
	return exit(total.status(), nil)
}

var errNothingSent = errors.New("nothing was sent")

func (a *app) notEnqueued(b *batch, err error) error {
	if _, uncertain := errors.AsType[*handoff.UncertainError](err); uncertain {
		return err
	}
	changed, ok := errors.AsType[changedError](err)
	if !ok {
		return errors.Join(err, errNothingSent)
	}
	ans := answerOfEntry(sender.Entry{ID: b.ids[changed], Err: handoff.ErrMismatch})
	ans.Line = b.line(int(changed))
	if a.json {
		a.printJSON(ans)
	}
	a.sayRefused(ans.Line, ans)
	return exit(exitRefused, errors.New("nothing was sent; other content needs another --id"))
}
