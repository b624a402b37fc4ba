// Package script runs a command as the handler of a kind.
package script

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/cborjson"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
)

// The exit statuses by which a command says that it had no effect, from
// sysexits.h. Neither is 1, which programs give by accident and half-way through.
const (
	RejectStatus = 65
	RetryStatus  = 75
)

const (
	stopWait = 5 * time.Second // for a command that has been asked to stop
	pipeWait = time.Second     // for output from what a command has left running
)

// A Handler runs its command once for each call, one call at a time.
type Handler struct {
	Command    []string
	Kind       string
	Rejects    []int // exit statuses
	RetryAfter time.Duration
	Diagnostic bool // a payload that JSON cannot show is passed in diagnostic notation
	Output     Format
	LockPath   string    // of a file by which the runs for one receiver exclude each other
	Log        io.Writer // gets the command's standard error, made safe to print

	running sync.Mutex
}

// Handle is for [receiver.HandleExternal].
func (h *Handler) Handle(ctx context.Context, call receiver.Call, payload cbor.RawMessage) (cbor.RawMessage, error) {
	input, format, err := h.input(payload)
	if err != nil {
		return nil, err
	}
	// No later try could start the command either.
	if strings.ContainsRune(string(call.ID), 0) {
		return nil, handoff.Reject(handoff.CodeUnsupported, "an ID that holds NUL cannot be passed to a command")
	}
	h.running.Lock()
	defer h.running.Unlock()
	if ctx.Err() != nil {
		return nil, handoff.Retry(0, errors.New("the receiver is shutting down"))
	}

	var stdout output
	stderr := &relay{to: h.Log}
	cmd := exec.Command(h.Command[0], h.Command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input+"\n"), &stdout, stderr, pipeWait
	cmd.Env = append(os.Environ(),
		"HANDOFF_KEY="+call.Key, "HANDOFF_ATTEMPT="+strconv.Itoa(call.Attempt), "HANDOFF_ID="+string(call.ID),
		"HANDOFF_FROM="+call.From, "HANDOFF_KIND="+h.Kind, "HANDOFF_FORMAT="+format)
	tree, err := startTree(cmd, h.LockPath)
	if err != nil {
		return nil, handoff.Retry(h.RetryAfter, fmt.Errorf("the command cannot be started: %w", err))
	}
	err = finish(ctx, cmd, tree)
	h.cleanUp(ctx, cmd.ProcessState, tree)
	stderr.flush()

	switch status := cmd.ProcessState.ExitCode(); {
	case status == 0:
		return stdout.result(h.Output, h.Log), nil
	case status == RetryStatus:
		return nil, handoff.Retry(h.RetryAfter, errors.New(stdout.reason(stderr.last, err)))
	case slices.Contains(h.Rejects, status):
		return nil, stdout.rejection(stderr.last, err)
	case stderr.last != "":
		return nil, fmt.Errorf("%w: %s", err, stderr.last)
	}
	return nil, err
}

func (h *Handler) input(payload []byte) (text, format string, err error) {
	text, err = cborjson.ToJSON(payload)
	switch {
	case err == nil:
		return text, "json", nil
	case h.Diagnostic:
		return cborjson.Diagnose(payload), "diag", nil
	}
	return "", "", handoff.Reject(handoff.CodeBadPayload, "this receiver takes only what JSON can show: "+err.Error())
}

// finish waits for the command, and stops it if ctx ends first.
func finish(ctx context.Context, cmd *exec.Cmd, tree *processTree) error {
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	tree.terminate()
	select {
	case err := <-ended:
		return err
	case <-time.After(stopWait):
	}
	tree.kill()
	return <-ended
}

// cleanUp deals with the processes that a command has left behind.
func (h *Handler) cleanUp(ctx context.Context, state *os.ProcessState, tree *processTree) {
	defer tree.close()
	status := state.ExitCode()
	answered := status == 0 || status == RetryStatus || slices.Contains(h.Rejects, status)
	if !answered {
		// They may still be working on the operation, which is going to run again.
		tree.kill()
	}
	// A command that was cut short did not choose what to leave behind.
	cutShort := status < 0 || ctx.Err() != nil
	if answered || !cutShort {
		tree.detach()
	}
}
