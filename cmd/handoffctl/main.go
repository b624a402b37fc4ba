// Command handoffctl hands off work from shell scripts, and shows why something
// has not arrived. docs/handoffctl.md is its manual.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/safetext"
)

// The exit statuses, besides 0.
const (
	exitRefused = 1  // the answer is no
	exitUsage   = 2  // bad arguments or input; nothing was done
	exitTrouble = 3  // the command could not do its work
	exitOutput  = 74 // the work was done, but its output could not be written
	exitPending = 75 // there is no final answer yet
)

// An exitError gives the status with which to exit, and what is left to say, if anything.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }

func exit(status int, err error) error {
	if status == 0 {
		return err
	}
	return &exitError{status, err}
}

// An app is one run of the tool.
type app struct {
	stdin  io.Reader
	stdout *bufio.Writer // keeps its first error for the final Flush
	stderr io.Writer

	root    string // --dir, and then the folder that it comes to
	json    bool
	started bool // the arguments have passed their checks

	caught chan os.Signal // holds the signal that interrupted the command
}

func main() {
	a := newApp(os.Stdin, os.Stdout, os.Stderr)
	status := a.run(os.Args[1:])
	select {
	case sig := <-a.caught:
		status = dieBy(sig)
	default:
	}
	os.Exit(status)
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	return &app{stdin: stdin, stdout: bufio.NewWriter(stdout), stderr: stderr, caught: make(chan os.Signal, 1)}
}

func (a *app) run(args []string) (status int) {
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if failure := a.stdout.Flush(); failure != nil {
		a.complain(failure)
		status = exitOutput
	}
	if e, ok := errors.AsType[*exitError](err); ok {
		a.complain(e.err)
		return e.status
	}
	switch {
	case err == nil:
		return status
	case a.started:
		a.complain(err)
		return exitTrouble
	}
	a.complain(err)
	fmt.Fprintf(a.stderr, "Usage: %s\nSee '%s --help'.\n", cmd.UseLine(), cmd.CommandPath())
	return exitUsage
}

// say writes a line for people to standard error.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stderr, "handoffctl:", safetext.Escape(fmt.Sprintf(format, args...)))
}

// complain gives each of several joined errors a line of its own.
func (a *app) complain(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && errors.Join(joined.Unwrap()...).Error() == err.Error() {
		for _, part := range joined.Unwrap() {
			a.complain(part)
		}
	} else if err != nil {
		a.say("%v", err)
	}
}

// interruptible returns a context that ends at the first signal to stop, so that
// a command can put its work away. A second signal ends the process.
func (a *app) interruptible() context.Context {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		a.caught <- <-signals
		signal.Stop(signals)
		cancel()
	}()
	return ctx
}

// dieBy ends the process by the signal that it caught, without which a shell
// would go on with its loop after Ctrl-C. Where that fails, it returns the
// status that a shell would show.
func dieBy(sig os.Signal) int {
	signal.Reset(sig)
	if self, err := os.FindProcess(os.Getpid()); err == nil && self.Signal(sig) == nil {
		time.Sleep(200 * time.Millisecond)
	}
	number, _ := sig.(syscall.Signal)
	return 128 + int(number)
}
