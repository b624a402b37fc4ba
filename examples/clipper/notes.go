package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/localhandoff/handoff/receiver"
)

func runNotes(ctx context.Context) error {
	r, err := receiver.Open(ctx, receiver.Config{Name: notesName})
	if err != nil {
		return err
	}
	defer r.Close()
	receiver.Handle(r, addClip, func(tx *receiver.Tx, c clip) (uint64, error) {
		titles := tx.Bucket("titles")
		number := titles.NextSequence()
		key := fmt.Sprintf("%010d", number)
		tx.AfterCommit(func() { fmt.Printf("note %d: %q, SHA-256 %x\n", number, c.Title, sha256.Sum256(c.Body)) })
		return number, errors.Join(
			titles.Put([]byte(key), []byte(c.Title)),
			// bbolt rewrites a value along with its neighbours, so a large one gets a bucket to itself.
			tx.Bucket("note "+key).Put([]byte("body"), c.Body),
		)
	})
	return r.Serve(ctx) // begins with what the clippers left
}
