package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/examples/internal/exampletest"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestSecondLaunchHandsOverItsFiles(t *testing.T) {
	exampletest.NewRoot(t)
	first := exampletest.Start(t, "a.txt")
	first.Expect("a.txt")

	t.Chdir(t.TempDir())
	exampletest.Start(t, "-patience", "1m", "b.txt", "c d.txt").Exit(0)
	for _, file := range []string{"b.txt", "c d.txt"} {
		path, err := filepath.Abs(file)
		testenv.Must(t, err)
		first.Expect(fmt.Sprintf("editing %q", path))
	}
}

func TestFilesThatMissedTheDeadlineNeverOpen(t *testing.T) {
	exampletest.NewRoot(t)
	hung, err := receiver.Open(t.Context(), receiver.Config{Name: name}) // and never serves
	testenv.Must(t, err)
	late := exampletest.Start(t, "-patience", "100ms", "late.txt")
	late.Expect("did not answer")
	late.Exit(1)
	testenv.Must(t, hung.Close())

	first := exampletest.Start(t, "a.txt")
	first.Expect("a.txt")
	exampletest.Start(t, "-patience", "1m", "b.txt").Exit(0) // behind late.txt in the outbox
	if line := first.Expect("editing"); !strings.Contains(line, "b.txt") {
		t.Fatalf("got %s; want b.txt", line)
	}
}
