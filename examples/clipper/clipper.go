package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/sender"
)

func runClipper(ctx context.Context, file string, start bool) (err error) {
	body, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	config := sender.Config{Name: "org.example.webclipper", To: notesName}
	if start {
		startOnce := sync.OnceFunc(startNotes)
		config.OnStatus = func(status sender.Status) {
			if status.Pending > 0 && errors.Is(status.Err, handoff.ErrNotRunning) {
				startOnce()
			}
		}
	}

	// Clippers that run at once take turns: Open waits for the outbox.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	s, err := sender.Open(ctx, config)
	if err != nil {
		return err
	}
	// After a nil error from Close, the clip arrives even if no clipper ever runs again.
	defer func() { err = errors.Join(err, s.Close()) }()

	op, err := sender.Enqueue(ctx, s, addClip, clip{strings.ToValidUTF8(filepath.Base(file), "?"), body})
	if err != nil {
		return err
	}
	fmt.Println("clipped")
	if !start {
		return nil
	}
	number, err := op.Wait(ctx)
	if err == nil {
		fmt.Println("saved as note", number)
	}
	return err
}

// startNotes may race with another launch, which then finds the name in use and exits.
func startNotes() {
	self, err := os.Executable()
	notes := exec.Command(self, "notes")
	if err := errors.Join(err, notes.Start()); err != nil {
		log.Print("cannot start the notes app: ", err)
		return
	}
	fmt.Println("started the notes app as process", notes.Process.Pid)
}
