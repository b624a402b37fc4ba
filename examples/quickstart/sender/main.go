// The sender hands over one note, and prints its number.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/sender"
)

func main() {
	ctx := context.Background()
	s, err := sender.Open(ctx, sender.Config{Name: "org.example.clipper", To: "org.example.notes"})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	op, err := sender.Enqueue(ctx, s, handoff.NewKind[string, uint64]("notes.add"), "Buy milk")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(op.Wait(ctx)) // it is on disk by now, so a crash here loses nothing
}
