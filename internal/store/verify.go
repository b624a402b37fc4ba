package store

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/files"
)

// verify finds, without writing, the damage that bbolt would turn into a new
// store, a crash, or overwritten pages.
func verify(path string) error {
	return inspect(context.Background(), path, verifiedAtOpen, func(*bbolt.Tx) error { return nil })
}

// inspect also verifies the tree, if the file's pages take at most treeLimit bytes.
func inspect(ctx context.Context, path string, treeLimit int64, fn func(*bbolt.Tx) error) error {
	file, err := files.Open(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("not a file: %w", os.ErrInvalid)
	}
	if info.Size() < leastSize(file) {
		return damaged(path, fmt.Sprintf("it is only %d bytes long", info.Size()))
	}
	return catch(path, func() error {
		// bbolt goes by this page size only if both meta pages are damaged.
		db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: boltLockWait, OpenFile: files.Open, PageSize: smallestPage})
		if err != nil {
			return err
		}
		defer db.Close()
		return db.View(func(tx *bbolt.Tx) error {
			if tx.Size() > info.Size() {
				Damage("it is cut short: %d bytes of %d", info.Size(), tx.Size())
			}
			tree := newTree(file, tx, func() bool { return ctx.Err() != nil })
			// This comes before bbolt reads the list, since a panic inside bbolt.Open would leave the file locked.
			if !tree.takeFree(tx) {
				Damage("the meta page of commit %d is missing", tx.ID())
			}
			if tx.Size() <= treeLimit {
				tree.verify(tx)
			}
			return fn(tx)
		})
	})
}

// A Count is the number of rows in one of the library's buckets.
type Count struct {
	Bucket string
	Rows   int
}

// Check reads all of a store's file, or of an app's database, and changes
// nothing. It verifies the pages, and the checksum of each of the library's rows.
func Check(ctx context.Context, path string) (counts []Count, err error) {
	if path, err = resolve(path); err != nil {
		return nil, err
	}
	if _, err := os.Stat(path + lockSuffix); err == nil {
		owner, err := Lock(ctx, path, 200*time.Millisecond)
		if err != nil {
			return nil, err
		}
		defer owner.Close()
	}
	err = inspect(ctx, path, math.MaxInt64, func(bolt *bbolt.Tx) error {
		err := bolt.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			if !bytes.HasPrefix(name, []byte(Prefix)) {
				return nil
			}
			rows, count := (&Tx{Bolt: bolt}).rowsOf(bucket), Count{Bucket: string(name)}
			if bytes.HasSuffix(name, []byte(":meta")) {
				if err := checkFormat(rows); err != nil {
					return err
				}
			}
			scan := rows.Scan
			if store, ok := strings.CutSuffix(count.Bucket, ":ledger"); ok {
				meta := bolt.Bucket([]byte(store + ":meta"))
				if meta == nil {
					Damage("the bucket %s:meta is missing", store)
				}
				scan = (&Packed{rows: rows, meta: rows.table.tx.rowsOf(meta)}).Scan
			}
			scan(nil, func(_, _ []byte) bool { count.Rows++; return true })
			counts = append(counts, count)
			return ctx.Err()
		})
		if err != nil {
			return err
		}
		for problem := range bolt.Check() {
			err = damaged(path, problem)
		}
		return err
	})
	return counts, explain(path, err)
}
