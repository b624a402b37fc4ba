package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// The test binary is also the demo, for the children of the tour and of these tests.
func TestMain(m *testing.M) {
	if os.Getenv("HANDOFF_DEMO_CHILD") != "" {
		main()
	}
	_ = os.Setenv("HANDOFF_DEMO_CHILD", "1")
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

// useTemp returns the folder in which the tour will make its own.
func useTemp(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
	return dir
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	left, err := os.ReadDir(dir)
	testenv.Must(t, err)
	for _, entry := range left {
		if strings.HasPrefix(entry.Name(), "handoff-tour-") {
			t.Errorf("the tour left %s behind", entry.Name())
		}
	}
}

func TestTour(t *testing.T) {
	dir := useTemp(t)
	var out bytes.Buffer
	if status := run(t.Context(), nil, &out, &out); status != 0 {
		t.Fatalf("exit status %d:\n%s", status, &out)
	}
	rest := out.String()
	for _, want := range []string{
		"finds the work: 100 bolts", "kills the stockroom", "bolt: 70 (replayed)", "has 470 bolts so far", "ran only the other 600",
		"bolt: 70 (replayed)", "still has 1070 bolts", "mismatch", "only 1070 left (replayed)", "In stock:  6070 bolts", "OK",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, want)
		if !found {
			t.Fatalf("%q is missing, or out of order:\n%s", want, &out)
		}
	}
	wantEmpty(t, dir)
}

func TestTourFailsIfTheCountsDiffer(t *testing.T) {
	useTemp(t)
	tour := &tour{timeline: newTimeline(io.Discard)}
	testenv.Must(t, tour.open(t.Context()))
	defer func() { testenv.Must(t, tour.close()) }()
	tour.openStockroom()
	tour.expect(+1)
	tour.audit()
	if err := context.Cause(tour.ctx); err == nil || err.Error() != "the counts differ" {
		t.Fatalf("got %v for a bolt that is missing", err)
	}
}

// An interrupter cancels when it is given a certain text.
type interrupter struct {
	at     string
	cancel func()
}

func (i interrupter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(i.at)) {
		i.cancel()
	}
	return len(p), nil
}

func TestInterruptedTourTidiesUp(t *testing.T) {
	for _, at := range []string{"1. ", "$ -id job-7", "kills the stockroom", "$ -id crate"} {
		dir := useTemp(t)
		ctx, cancel := context.WithCancel(t.Context())
		if status := run(ctx, nil, interrupter{at, cancel}, io.Discard); status != exitFailed {
			t.Errorf("interrupted at %q, the tour exited with %d", at, status)
		}
		wantEmpty(t, dir)
	}
}

func wantRun(t *testing.T, command string, wantStatus int, want string) {
	t.Helper()
	var out bytes.Buffer
	if status := run(t.Context(), strings.Split(command, " "), &out, &out); status != wantStatus || !strings.Contains(out.String(), want) {
		t.Fatalf("%q gave %d and %q; want %d and %q", command, status, &out, wantStatus, want)
	}
}

func startStockroom(t *testing.T) {
	c, err := startChild(t.Context(), os.Getenv("HANDOFF_DIR"), "receiver")
	testenv.Must(t, err)
	t.Cleanup(c.kill)
	testenv.Must(t, c.awaitReady())
}

func TestSenderAndReceiver(t *testing.T) {
	t.Setenv("HANDOFF_DIR", t.TempDir())
	startStockroom(t)
	wantRun(t, "receiver", exitFailed, "in use")
	wantRun(t, "sender count nut", 0, "nut: 0\n")
	wantRun(t, "sender set nut 10", 0, "nut: 10\n")
	for range 2 {
		wantRun(t, "sender -id a add nut 5", 0, "nut: 15\n")
		wantRun(t, "sender -id b -times 3 take nut 1", 0, "3 accepted, 0 refused\nnut: 12\n")
	}
	wantRun(t, "sender -id a add nut 6", exitFailed, "mismatch")
	wantRun(t, "sender -times 3 take nut 5", exitFailed, "2 accepted, 1 refused\nrefused, out-of-stock: only 2 left\n")
	wantRun(t, "sender add nut 18446744073709551615", exitFailed, "too-many")
	wantRun(t, "sender add  1", exitFailed, "bad-part")
	wantRun(t, "sender count ", 0, ": 0\n")
	wantRun(t, "sender add \x1b[2J 1", 0, "?[2J: 1\n")
	wantRun(t, "sender count nut", 0, "nut: 2\n")
	wantRun(t, "sender flush", 0, "nothing is pending\n")
}

func TestFlushReportsARefusalOnce(t *testing.T) {
	t.Setenv("HANDOFF_DIR", t.TempDir())
	wantRun(t, "sender -wait 0 add nut 1", exitPending, "1 pending")
	wantRun(t, "sender -wait 0 -id greedy take nut 2", exitPending, "2 pending")
	wantRun(t, "sender -wait 0 flush", exitPending, "2 pending")
	startStockroom(t)
	wantRun(t, "sender flush", exitFailed, "stock.take greedy: refused, out-of-stock")
	wantRun(t, "sender flush", 0, "nothing is pending")
	wantRun(t, "sender count nut", 0, "nut: 1\n")
}

func TestUsage(t *testing.T) {
	root := t.TempDir()
	t.Setenv("HANDOFF_DIR", root)
	for command, want := range map[string]string{
		"tour":                        `no command "tour"`,
		"receiver now":                "no arguments",
		"sender":                      "needs add, take",
		"sender add nut":              "takes PART and N",
		"sender add nut 1 -id a":      "flags come first",
		"sender add nut -1":           "whole number",
		"sender count nut 1":          "count takes PART",
		"sender -times 0 add nut 1":   "-times must be",
		"sender -wait -1s add nut 1":  "negative",
		"sender -wait soon add nut 1": "-wait",
		"sender -id= add nut 1":       "cannot be empty",
		"sender -id a flush":          "flush takes no",
	} {
		wantRun(t, command, exitUsage, want)
	}
	wantRun(t, "-h", 0, "Usage:")
	wantRun(t, "sender -h", 0, "Usage:")
	if made, _ := os.ReadDir(root); len(made) > 0 {
		t.Errorf("bad usage made %v", made)
	}
}
