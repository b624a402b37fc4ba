package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/sender"
)

var salesBucket = []byte("sales")

func runTill(ctx context.Context, file string) (err error) {
	db, err := bbolt.Open(file, 0o600, &bbolt.Options{Timeout: time.Second})
	if err != nil {
		return fmt.Errorf("opening %s: %w", file, err)
	}
	defer db.Close()
	s, err := sender.Open(ctx, sender.Config{
		Name: "org.example.till", To: stockName,
		DB:     db, // the outbox lives beside the sales
		OnLost: resync,
		OnStatus: func(status sender.Status) {
			fmt.Printf("%d waiting, %d refused\n", status.Pending, status.Refused)
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	input := bufio.NewScanner(os.Stdin)
	for err == nil && input.Scan() {
		var sold sale
		if input.Text() == "dismiss" {
			err = dismiss(ctx, s)
		} else if _, bad := fmt.Sscanln(input.Text(), &sold.Item, &sold.N); bad != nil {
			fmt.Println(`type an item and a number, such as "tea 2", or "dismiss"`)
		} else {
			err = sell(db, s, sold)
		}
	}
	return errors.Join(err, input.Err())
}

// sell records the sale and tells the stock app: both, or neither.
func sell(db *bbolt.DB, s *sender.Sender, sold sale) error {
	return db.Update(func(tx *bbolt.Tx) error {
		id, err := sender.EnqueueTx(tx, s, addSale, sold)
		if err != nil {
			return err
		}
		sales, err := tx.CreateBucketIfNotExists(salesBucket)
		if err != nil {
			return err
		}
		row, err := json.Marshal(sold)
		if err != nil {
			return err
		}
		return sales.Put([]byte(id), row)
	})
}

// resync sends totals, because the till cannot know which sales the stock app
// still has. They include the sales that are waiting, which arrive first.
func resync(tx *sender.Tx) error {
	totals := map[string]uint64{}
	err := tx.Bucket(salesBucket).ForEach(func(_, row []byte) error {
		var sold sale
		err := json.Unmarshal(row, &sold)
		totals[sold.Item] += uint64(sold.N)
		return err
	})
	if err != nil {
		return err
	}
	_, err = sender.EnqueueTx(tx.Tx, tx.Sender, setSold, totals)
	return err
}

func dismiss(ctx context.Context, s *sender.Sender) error {
	for entry, err := range s.Refused() {
		if err != nil {
			return err
		}
		fmt.Printf("%s was refused: %q\n", entry.Kind, entry.Err)
		if err := s.Dismiss(ctx, entry.ID); err != nil {
			return err
		}
	}
	return nil
}
