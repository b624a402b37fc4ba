//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

func wantSignal(t *testing.T, p *process, sig syscall.Signal) {
	t.Helper()
	_ = p.Wait()
	status := p.ProcessState.Sys().(syscall.WaitStatus)
	// A process that inherits a signal as ignored cannot die by it.
	if status.Signal() != sig && status.ExitStatus() != 128+int(sig) {
		t.Fatalf("it ended with %v, want %v\n%s", p.ProcessState, sig, &p.stderr)
	}
}

func awaitWaiting(t *testing.T, root string, n int) {
	t.Helper()
	testenv.Eventually(t, "the operations are in the drop folder", func() bool {
		return strings.Contains(ctl(t, root, 0, "ls", "--json"), fmt.Sprintf(`"waiting":%d,`, n))
	})
}

// sendAtOnce starts n commands that each add 1, calls meanwhile, and checks that each counted once.
func sendAtOnce(t *testing.T, root string, n int, meanwhile func()) {
	counts := make([]int, n)
	var all sync.WaitGroup
	for i := range counts {
		all.Go(func() {
			out := ctl(t, root, 0, "send", "shop", "add", `{"part":"bolt","n":1}`, "--wait", "2m")
			counts[i], _ = strconv.Atoi(strings.TrimSpace(out))
		})
	}
	meanwhile()
	all.Wait()
	slices.Sort(counts)
	for i, got := range counts {
		if got != i+1 {
			t.Fatalf("the results are %v, want 1 to %d", counts, n)
		}
	}
}

func TestManySendsShareAnOutbox(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	command(root, "shop").serve(t)
	sendAtOnce(t, root, 16, func() {})
}

func TestSendsWaitForAClosedReceiverWithoutTheOutbox(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	sendAtOnce(t, root, 8, func() {
		awaitWaiting(t, root, 8)
		command(root, "shop").serve(t)
	})
}

func TestSendWaitsForASlowCommandWithoutTheOutbox(t *testing.T) {
	t.Parallel()
	root, dir := t.TempDir(), t.TempDir()
	const gated = `cd "$0"; cat >>runs; until [ -e open ]; do sleep 0.05; done; echo done`
	command(root, "handoffctl", "listen", "slow", "job", "--", "sh", "-c", gated, dir).serve(t)
	first := make(chan string)
	go func() { first <- ctl(t, root, 0, "send", "slow", "job", "1", "--wait", "2m") }()
	testenv.Eventually(t, "the command runs", func() bool { return read(dir, "runs") != "" })

	ctl(t, root, exitPending, "send", "slow", "job", "2", "--wait", "0s")
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "open"), nil, 0o600))
	if got := <-first; got != "\"done\"\n" {
		t.Errorf("the result is %q", got)
	}
	ctl(t, root, 0, "outbox", "flush", "--wait", "2m")
	if got := read(dir, "runs"); got != "1\n2\n" {
		t.Errorf("the command ran for %q", got)
	}
}

func TestInterruptedSendLosesNothing(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		root := t.TempDir()
		args := []string{"send", "shop", "add", `{"part":"bolt","n":3}`, "--id", "one", "--wait", "2m"}
		p := command(root, "handoffctl", args...).start(t)
		awaitWaiting(t, root, 1)
		testenv.Must(t, p.Process.Signal(sig))
		wantSignal(t, p, sig)
		if !strings.Contains(p.stderr.String(), "will be delivered") {
			t.Errorf("it said %q", &p.stderr)
		}
		command(root, "shop").serve(t)
		if got := ctl(t, root, 0, args...); got != "3\n" {
			t.Errorf("the count is %q", got)
		}
	}
}

func TestInterruptedSendReportsWhatWasAnswered(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	p := command(root, "handoffctl", "send", "shop", "rude", "--lines", "-", "--id", "b", "--wait", "2m")
	var out strings.Builder
	p.Stdin, p.Stdout = strings.NewReader("\"accept\"\n\"retry\"\n"), &out
	p.start(t)
	awaitWaiting(t, root, 2)
	command(root, "shop").serve(t)
	testenv.Eventually(t, "the first is answered", func() bool {
		return command(root, "handoffctl", "lookup", "shop", "b/1").Run() == nil
	})
	testenv.Must(t, p.Process.Signal(syscall.SIGTERM))
	wantSignal(t, p, syscall.SIGTERM)
	if out.String() != "1 accepted, 0 refused, 1 pending\n" {
		t.Errorf("it printed %q", &out)
	}
}

func TestRefusalThatCannotBePrintedIsKept(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	command(root, "shop").serve(t)
	r, w, err := os.Pipe()
	testenv.Must(t, err)
	defer w.Close()
	r.Close()
	p := command(root, "handoffctl", "send", "shop", "add", `{"n":3}`, "--json", "--wait", "2m")
	p.Stdout = w
	wantSignal(t, p.start(t), syscall.SIGPIPE)
	if got := ctl(t, root, 0, "outbox", "list"); !strings.Contains(got, "rejected: no-part") {
		t.Errorf("the outbox lists %q", got)
	}
}

// SPEC.md X1: after a shutdown the handler is called again, with the same key.
func TestInterruptedListenStopsItsCommandAndRunsItAgain(t *testing.T) {
	t.Parallel()
	root, dir := t.TempDir(), t.TempDir()
	const once = `cd "$0"; echo "$HANDOFF_KEY $HANDOFF_ATTEMPT" >>runs
		[ "$HANDOFF_ATTEMPT" = 2 ] || (trap 'echo yes >stopped; exit' TERM; echo yes >started; while sleep 0.05; do :; done; sleep 60)`
	listen := func() *process {
		return command(root, "handoffctl", "listen", "slow", "job", "--", "sh", "-c", once, dir).serve(t)
	}
	p := listen()
	ctl(t, root, exitPending, "send", "slow", "job", "--wait", "0s")
	testenv.Eventually(t, "the command runs", func() bool { return read(dir, "started") != "" })
	testenv.Must(t, p.Process.Signal(syscall.SIGTERM))
	testenv.Must(t, p.Wait())
	testenv.Eventually(t, "the command's child is stopped", func() bool { return read(dir, "stopped") != "" })

	listen()
	ctl(t, root, 0, "outbox", "flush", "--wait", "2m")
	runs := read(dir, "runs")
	if key, _, _ := strings.Cut(runs, " "); len(key) != 32 || runs != key+" 1\n"+key+" 2\n" {
		t.Errorf("the runs were %q", runs)
	}
}

func TestSendToASuspendedReceiverEndsAndLosesNothing(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	shop := command(root, "shop").serve(t)
	testenv.Must(t, shop.Process.Signal(syscall.SIGSTOP))
	args := []string{"send", "shop", "add", `{"part":"bolt","n":3}`, "--id", "one", "--wait"}
	ctl(t, root, exitPending, append(args, "1s")...)
	ctl(t, root, exitPending, "outbox", "flush", "--wait", "1s")
	testenv.Must(t, shop.Process.Signal(syscall.SIGCONT))
	if got := ctl(t, root, 0, append(args, "2m")...); got != "3\n" {
		t.Errorf("the count is %q", got)
	}
}
