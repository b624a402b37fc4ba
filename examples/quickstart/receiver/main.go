// The receiver keeps notes, and answers with the number of each.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
)

func main() {
	r, err := receiver.Open(context.Background(), receiver.Config{Name: "org.example.notes"})
	if err != nil {
		log.Fatal(err)
	}
	receiver.Handle(r, handoff.NewKind[string, uint64]("notes.add"), func(tx *receiver.Tx, text string) (uint64, error) {
		n := tx.Bucket("notes").NextSequence()
		return n, tx.Bucket("notes").Put(fmt.Append(nil, n), []byte(text)) // committed with the answer
	})
	log.Fatal(r.Serve(context.Background()))
}
