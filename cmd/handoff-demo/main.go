// Handoff-demo shows two apps, a field app and a stockroom, that keep a stock
// count right through crashes. With no arguments it gives a tour.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
)

const usage = `Usage:
  handoff-demo                    the tour, in a temporary folder
  handoff-demo receiver           run the stockroom until interrupted
  handoff-demo sender [FLAGS] add|take|set PART N
  handoff-demo sender [FLAGS] count PART
  handoff-demo sender [FLAGS] flush

The sender's flags:
  -id ID        name the operation, so that the command is safe to repeat
  -times N      enqueue N operations; with -id they are ID/1 to ID/N
  -wait 10s     how long to wait for answers, once all is enqueued
  -outbox FILE  use this outbox in place of the usual one

The sender exits with 0 if all was accepted, 1 if something was refused, and 75
if something is still pending. Pending work takes effect when the stockroom next
opens; flush collects the answers. The apps meet in $HANDOFF_DIR, if it is set.
`

const (
	exitFailed  = 1
	exitUsage   = 2
	exitPending = 75 // EX_TEMPFAIL
)

// An exitStatus ends the program when the reason has been printed already.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

var errUsage = errors.New("bad usage")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	err := dispatch(ctx, args, stdout)
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return int(status)
	}
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(stdout, usage)
		return 0
	}
	fmt.Fprintln(stderr, "handoff-demo:", printable(err.Error()))
	if errors.Is(err, errUsage) {
		fmt.Fprint(stderr, "\n", usage)
		return exitUsage
	}
	return exitFailed
}

func dispatch(ctx context.Context, args []string, stdout io.Writer) error {
	if len(args) == 0 {
		return runTour(ctx, stdout)
	}
	switch args[0] {
	case "sender":
		return runSender(ctx, args[1:], stdout)
	case "receiver":
		flags := newFlags()
		if err := parse(flags, args[1:]); err != nil {
			return err
		}
		if flags.NArg() > 0 {
			return fmt.Errorf("%w: receiver takes no arguments", errUsage)
		}
		return runReceiver(ctx, stdout)
	case "help", "-h", "-help", "--help":
		return flag.ErrHelp
	}
	return fmt.Errorf("%w: there is no command %q", errUsage, args[0])
}

func newFlags() *flag.FlagSet {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags
}

func parse(flags *flag.FlagSet, args []string) error {
	if err := flags.Parse(args); err != nil {
		return fmt.Errorf("%w: %w", errUsage, err)
	}
	return nil
}

// printable keeps a part's name, or a peer's message, from steering the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if strconv.IsGraphic(r) {
			return r
		}
		return '?'
	}, s)
}
