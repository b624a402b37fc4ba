package main

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/examples/internal/exampletest"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

// newClip returns a file, and how the notes app describes it.
func newClip(t *testing.T, n byte, size int) (path, description string) {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{n}).Read(body)
	path = filepath.Join(t.TempDir(), fmt.Sprint("clip", n))
	testenv.Must(t, os.WriteFile(path, body, 0o600))
	return path, fmt.Sprintf("%q, SHA-256 %x", filepath.Base(path), sha256.Sum256(body))
}

func TestClipsWaitForTheNotesApp(t *testing.T) {
	exampletest.NewRoot(t)
	missing := map[string]bool{}
	var clippers []*exampletest.Process
	for n := range byte(4) {
		path, description := newClip(t, n, 5_000_000)
		missing[description] = true
		clippers = append(clippers, exampletest.Start(t, "clip", path))
	}
	for _, clipper := range clippers {
		clipper.Exit(0)
	}

	notes := exampletest.Start(t, "notes")
	for range clippers {
		_, description, _ := strings.Cut(notes.Expect("note "), ": ")
		if !missing[description] {
			t.Fatalf("%s is damaged, or came twice", description)
		}
		delete(missing, description)
	}

	// The outbox sends the first four again, to learn their answers.
	path, _ := newClip(t, 9, 10)
	last := exampletest.Start(t, "clip", "-start", path)
	if line := last.Expect("note"); line != "saved as note 5" {
		t.Fatalf("got %q; want note 5, from the app that is running", line)
	}
}

func TestStartOnDemand(t *testing.T) {
	exampletest.NewRoot(t)
	path, _ := newClip(t, 0, 5_000_000)
	clipper := exampletest.Start(t, "clip", "-start", path)
	pid, err := strconv.Atoi(strings.TrimPrefix(clipper.Expect("started"), "started the notes app as process "))
	testenv.Must(t, err)
	notes, err := os.FindProcess(pid)
	testenv.Must(t, err)
	defer func() {
		testenv.Must(t, notes.Kill())
		testenv.Eventually(t, "the notes app is gone", func() bool {
			r, err := receiver.Open(t.Context(), receiver.Config{Name: notesName})
			return err == nil && r.Close() == nil
		})
	}()
	clipper.Expect("saved as note 1")
	clipper.Exit(0)
}
