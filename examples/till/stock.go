package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
)

var catalogue = []string{"jam", "tea"}

func runStock(ctx context.Context, file string) error {
	r, err := receiver.Open(ctx, receiver.Config{Name: stockName, Path: file})
	if err != nil {
		return err
	}
	defer r.Close()
	receiver.Handle(r, addSale, func(tx *receiver.Tx, s sale) (struct{}, error) {
		if !slices.Contains(catalogue, s.Item) {
			return struct{}{}, handoff.Reject("unknown-item", s.Item+" is not in the catalogue")
		}
		return struct{}{}, record(tx, s.Item, fromBytes(tx.Bucket("sold").Get([]byte(s.Item)))+uint64(s.N))
	})
	receiver.Handle(r, setSold, func(tx *receiver.Tx, totals map[string]uint64) (struct{}, error) {
		for _, item := range catalogue {
			if err := record(tx, item, totals[item]); err != nil {
				return struct{}{}, err
			}
		}
		return struct{}{}, nil
	})
	return r.Serve(ctx)
}

func record(tx *receiver.Tx, item string, sold uint64) error {
	tx.AfterCommit(func() { fmt.Printf("%s: %d sold\n", item, sold) })
	return tx.Bucket("sold").Put([]byte(item), toBytes(sold))
}
