package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/spf13/cobra"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/script"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/receiver"
)

func (a *app) listenCommand() *cobra.Command {
	h := &script.Handler{Output: script.Auto, Log: a.stderr}
	var failureWaits []time.Duration
	cmd := &cobra.Command{
		Use:   "listen NAME KIND [flags] -- COMMAND...",
		Short: "Receive operations, and run a command for each",
		Long: `Be the receiver NAME until interrupted, and run COMMAND for each operation of
KIND, one at a time and with no shell. It prints "ready" once it listens.

The payload is a line of JSON on standard input, and the output is the result.
The command's exit status decides:

  0    accepted
  65   rejected for good, with no effect
  75   not now, with no effect; it runs again after --retry-after
  any other is a failure: if the retries fail too, the sender hears "forgotten"

After a failure or a crash the command runs again, with the same $HANDOFF_KEY
and a higher $HANDOFF_ATTEMPT. Store the key with the effect, and look for it
first. $HANDOFF_ID, $HANDOFF_FROM and $HANDOFF_KIND are set too.`,
		Example: `  handoffctl listen notes note.add -- sh -c 'cat > "$HANDOFF_KEY.json"'`,
		Args: cobra.MatchAll(checkDash, takes("NAME", "KIND", "COMMAND..."), func(_ *cobra.Command, args []string) error {
			h.Kind, h.Command = args[1], args[2:]
			if slices.ContainsFunc(failureWaits, func(wait time.Duration) bool { return wait < 0 }) {
				return errors.New("--failure-waits: a wait cannot be negative")
			}
			return checkHandler(h)
		}),
		ValidArgsFunction: a.completeName,
		RunE:              a.does(func(args []string) error { return a.listen(args[0], h, failureWaits) }),
	}
	flags := cmd.Flags()
	flags.IntSliceVar(&h.Rejects, "reject-status", []int{script.RejectStatus}, "exit `statuses` that reject an operation")
	flags.DurationVar(&h.RetryAfter, "retry-after", time.Second, "how long an operation waits after status 75")
	flags.DurationSliceVar(&failureWaits, "failure-waits", nil, "the `waits` between tries after a failure, such as 1s,10s (default: ten, a minute in all)")
	flags.BoolVar(&h.Diagnostic, "diag", false, "pass a payload that JSON cannot show in diagnostic notation, and do not reject it")
	flags.Var(&h.Output, "output", "`format` of the command's output: auto, text, json or bytes")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(script.Formats, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// checkDash keeps the command's flags from being taken for the tool's.
func checkDash(cmd *cobra.Command, args []string) error {
	if len(args) > 2 && cmd.ArgsLenAtDash() != 2 {
		return errors.New("put -- between KIND and COMMAND")
	}
	return nil
}

func checkHandler(h *script.Handler) error {
	for _, status := range h.Rejects {
		if status <= 0 || status == script.RetryStatus {
			return fmt.Errorf("--reject-status: %d cannot reject", status)
		}
	}
	_, err := exec.LookPath(h.Command[0])
	return err
}

func (a *app) listen(name string, h *script.Handler, failureWaits []time.Duration) error {
	ctx := a.interruptible()
	// A reader of the log that goes away must not end a command half-way.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	log := slog.New(slog.NewTextHandler(a.stderr, nil)) // which quotes what is not printable
	dir, err := endpoint.DataDir(a.root, name)
	if err != nil {
		return err
	}
	h.LockPath = filepath.Join(dir, "command.lock")
	r, err := receiver.Open(ctx, receiver.Config{Name: name, Dir: a.root, FailureWaits: failureWaits, Logger: log})
	if err != nil {
		return err
	}
	receiver.HandleExternal(r, rawKind(h.Kind), func(ctx context.Context, call receiver.Call, payload cbor.RawMessage) (cbor.RawMessage, error) {
		result, err := h.Handle(ctx, call, payload)
		logCall(log, call, err)
		return result, err
	})
	if a.json {
		a.printJSON(map[string]string{"status": "ready"})
	} else {
		a.println("ready")
	}
	_ = a.stdout.Flush() // stdout keeps the error
	if err := errors.Join(r.Serve(ctx), r.Close()); err != nil {
		return err
	}
	<-a.caught // a signal is how a receiver is meant to end
	return nil
}

// logCall leaves failures to the receiver, which logs them.
func logCall(log *slog.Logger, call receiver.Call, err error) {
	log = log.With("from", call.From, "id", string(call.ID))
	if rejection, ok := errors.AsType[*handoff.Rejection](err); ok {
		log.Info("rejected", "code", rejection.Code)
	} else if retry, ok := errors.AsType[*handoff.RetryError](err); ok {
		log.Info("put off", "for", retry.After, "why", retry.Cause.Error())
	} else if err == nil {
		log.Info("accepted")
	}
}
