// Editor is a single-instance app: a second launch hands its files to the first.
//
//	editor [-patience 5s] FILE...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

const name = "org.example.editor"

// Paths travel as bytes, since a file's name need not be UTF-8.
var openFiles = handoff.NewKind[[][]byte, struct{}]("editor.open")

func main() {
	patience := flag.Duration("patience", 5*time.Second, "how long a second launch waits for the first")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, flag.Args(), *patience); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, files []string, patience time.Duration) error {
	var paths [][]byte
	for _, file := range files {
		path, err := filepath.Abs(file) // the first launch has another working folder
		if err != nil {
			return err
		}
		paths = append(paths, []byte(path))
	}

	// Holding the name is what makes a launch the first.
	r, err := receiver.Open(ctx, receiver.Config{Name: name})
	if errors.Is(err, handoff.ErrInUse) {
		return handOver(ctx, paths, time.Now().Add(patience))
	} else if err != nil {
		return err
	}
	defer r.Close()
	receiver.Handle(r, openFiles, func(tx *receiver.Tx, paths [][]byte) (struct{}, error) {
		tx.AfterCommit(func() { show(paths) })
		return struct{}{}, nil
	})
	show(paths)
	return r.Serve(ctx)
}

func handOver(ctx context.Context, paths [][]byte, deadline time.Time) error {
	s, err := sender.Open(ctx, sender.Config{Name: name, To: name})
	if err != nil {
		return err
	}
	defer s.Close()
	// Without a deadline, the files that a hung editor missed would pop up next week.
	op, err := sender.Enqueue(ctx, s, openFiles, paths, sender.WithDeadline(deadline))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if _, err := op.Wait(ctx); err != nil {
		return fmt.Errorf("the running editor did not answer: %w", err)
	}
	return nil
}

func show(paths [][]byte) {
	for _, path := range paths {
		fmt.Printf("editing %q\n", path)
	}
}
