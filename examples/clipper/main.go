// Clipper is two apps: a short-lived clipper, and a notes app that is usually closed.
//
//	clipper clip [-start] FILE
//	clipper notes
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"slices"

	"github.com/localhandoff/handoff/handoff"
)

const notesName = "org.example.notebook"

type clip struct {
	Title string `cbor:"title"`
	Body  []byte `cbor:"body"`
}

// The result is the note's number.
var addClip = handoff.NewKind[clip, uint64]("notes.clip")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var err error
	switch args := os.Args[1:]; {
	case slices.Equal(args, []string{"notes"}):
		err = runNotes(ctx)
	case len(args) == 2 && args[0] == "clip":
		err = runClipper(ctx, args[1], false)
	case len(args) == 3 && args[0] == "clip" && args[1] == "-start":
		err = runClipper(ctx, args[2], true)
	default:
		log.Fatal("usage: clipper clip [-start] FILE | clipper notes")
	}
	if err != nil {
		log.Fatal(err)
	}
}
