package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"go.etcd.io/bbolt"
)

// Where bbolt keeps what verify needs, in its file format 2.
const (
	pageHeaderSize = 16
	metaFreelistAt = pageHeaderSize + 32
	metaTxIDAt     = pageHeaderSize + 48
	freelistFlag   = 0x10
	smallestFile   = 4 * 4096
)

// verify finds, without writing, the damage that bbolt would turn into a new
// store, a crash, or overwritten pages.
func verify(path string) error {
	return inspect(context.Background(), path, verifiedAtOpen, func(*bbolt.Tx) error { return nil })
}

// inspect also verifies the tree, if the file's pages take at most treeLimit bytes.
func inspect(ctx context.Context, path string, treeLimit int64, fn func(*bbolt.Tx) error) error {
	file, err := os.Open(path)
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
	if info.Size() < smallestFile {
		return damaged(path, fmt.Sprintf("it is only %d bytes long", info.Size()))
	}
	return catch(path, func() error {
		db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: boltLockWait})
		if err != nil {
			return err
		}
		defer db.Close()
		return db.View(func(tx *bbolt.Tx) error {
			if tx.Size() > info.Size() {
				Damage("it is cut short: %d bytes of %d", info.Size(), tx.Size())
			}
			tree := newTree(file, tx, func() bool { return ctx.Err() != nil })
			if verifyFreelist(file, tx, tree); tx.Size() <= treeLimit {
				tree.verify(tx)
			}
			return fn(tx)
		})
	})
}

// verifyFreelist reads the list of free pages before bbolt does, since a panic
// inside bbolt.Open would leave the file locked.
func verifyFreelist(file *os.File, tx *bbolt.Tx, tree *tree) {
	order := binary.NativeEndian
	pageSize := uint64(tx.DB().Info().PageSize)
	pages := uint64(tx.Size()) / pageSize
	read := func(page, size uint64) []byte {
		if page >= pages || size > (pages-page)*pageSize {
			Damage("the list of free pages runs past the end")
		}
		b := make([]byte, size)
		_, err := file.ReadAt(b, int64(page*pageSize))
		must(err)
		return b
	}
	meta := read(uint64(tx.ID()%2), pageSize)
	if int(order.Uint64(meta[metaTxIDAt:])) != tx.ID() { // a backup has them the other way round
		meta = read(uint64(1-tx.ID()%2), pageSize)
	}
	page := order.Uint64(meta[metaFreelistAt:])
	if page == math.MaxUint64 {
		return // bbolt will rebuild it
	}
	header := read(page, pageHeaderSize)
	if order.Uint64(header) != page || order.Uint16(header[8:]) != freelistFlag {
		Damage("page %d is not the list of free pages", page)
	}
	overflow := uint64(order.Uint32(header[12:]))
	tree.take(page, overflow)
	ids := read(page, (overflow+1)*pageSize)[pageHeaderSize:]
	count := uint64(order.Uint16(header[10:]))
	if count == math.MaxUint16 {
		count, ids = order.Uint64(ids), ids[8:]
	}
	if count > uint64(len(ids)/8) {
		Damage("the list of free pages is longer than its pages")
	}
	for i, previous := uint64(0), uint64(1); i < count; i++ {
		id := order.Uint64(ids[8*i:])
		if id <= previous {
			Damage("the list of free pages is out of order at page %d", id)
		}
		tree.take(id, 0)
		previous = id
	}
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
