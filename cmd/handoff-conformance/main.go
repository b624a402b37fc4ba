// Command handoff-conformance tests an implementation of the Handoff protocol.
// conformance/README.md is its manual.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/localhandoff/handoff/conformance"
	"github.com/localhandoff/handoff/conformance/goadapter"
)

const usage = `Usage: handoff-conformance receiver|sender [flags] [-- COMMAND...]
       handoff-conformance adapter

Tests COMMAND, an adapter round an implementation, in that role. With no COMMAND
it tests the Go library, whose adapter is "handoff-conformance adapter".
The exit status is 0 for a pass, 1 for a failure, and 2 if the suite could not run.

`

var errFailed = errors.New("the implementation failed")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	var err error
	if len(args) == 1 && args[0] == "adapter" {
		signal.Reset()
		err = goadapter.Serve(os.Stdin, stdout)
	} else {
		err = test(ctx, args, stdout)
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errFailed):
		return 1
	}
	fmt.Fprintln(stderr, "handoff-conformance:", err)
	return 2
}

type options struct {
	conformance.Config
	list        bool
	json, junit string
}

func (o *options) flags() *flag.FlagSet {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("run", "run only the cases whose names match this `regexp`", func(s string) (err error) {
		o.Filter, err = regexp.Compile(s)
		return err
	})
	flags.Func("known-failures", "a `file` of the cases that are expected to fail, one a line; # starts a comment", o.readKnownFailures)
	flags.Func("require", "fail unless the adapter claims each profile and feature in this comma-separated `list`", func(s string) error {
		o.Require = append(o.Require, strings.Split(s, ",")...)
		return nil
	})
	flags.Uint64Var(&o.Seed, "seed", 0, "the seed of the random cases (default: a new one)")
	flags.DurationVar(&o.Timeout, "timeout", conformance.DefaultTimeout, "the time allowed for each case")
	flags.IntVar(&o.Parallel, "parallel", conformance.DefaultParallel, "how many cases run at a time")
	flags.BoolVar(&o.list, "list", false, "list the cases with their rules, and run nothing")
	flags.StringVar(&o.json, "json", "", "write a JSON report to this `file`; - puts it on standard output in place of the text")
	flags.StringVar(&o.junit, "junit", "", "write a JUnit report to this `file`, or to - likewise")
	return flags
}

func (o *options) readKnownFailures(path string) error {
	text, err := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		o.KnownFailures = append(o.KnownFailures, strings.Fields(line)...)
	}
	return err
}

func test(ctx context.Context, args []string, stdout io.Writer) error {
	var o options
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		o.Role, args = conformance.Role(args[0]), args[1:]
	}
	flags := o.flags()
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(stdout, usage)
		flags.SetOutput(stdout)
		flags.PrintDefaults()
		return nil
	} else if err != nil {
		return fmt.Errorf("%w (see -help)", err)
	}
	cases, err := o.Select()
	switch {
	case o.Role == "":
		return errors.New("the first argument must be receiver or sender (see -help)")
	case err != nil:
		return err
	case o.json != "" && o.json == o.junit:
		return errors.New("-json and -junit must go to different places")
	case o.list:
		for _, c := range cases {
			fmt.Fprintln(stdout, strings.TrimSpace(fmt.Sprintf("%-26s%-22s%s", c.Name, strings.Join(c.Rules, " "), c.Needs)))
		}
		return nil
	}
	o.Command = flags.Args()
	if len(o.Command) == 0 {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		o.Command = []string{self, "adapter"}
	}
	return o.judge(ctx, stdout)
}

func (o *options) judge(ctx context.Context, stdout io.Writer) error {
	text := stdout
	if o.json == "-" || o.junit == "-" {
		text = io.Discard
	}
	o.OnResult = func(r conformance.Result) { fmt.Fprintln(text, r) }
	report, err := conformance.Run(ctx, o.Config)
	if err != nil {
		return err
	}
	fmt.Fprintln(text, report)
	if err := errors.Join(save(o.json, stdout, report.WriteJSON), save(o.junit, stdout, report.WriteJUnit)); err != nil {
		return err
	}
	if !report.Passed() {
		return errFailed
	}
	return nil
}

func save(path string, stdout io.Writer, write func(io.Writer) error) error {
	switch path {
	case "":
		return nil
	case "-":
		return write(stdout)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
