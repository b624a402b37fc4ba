package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"time"
	"unsafe"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/store/bolt/pages"
)

// This file reads a store that is not open, and changes nothing.

// inspect finds the damage that bbolt would turn into a new store, a crash or
// overwritten pages, and then calls fn. It verifies the tree only if the pages take
// at most treeLimit bytes.
func inspect(ctx context.Context, path string, treeLimit int64, fn func(*tx) error) error {
	file, err := files.Open(path, os.O_RDONLY, 0)
	if err != nil {
		return explain(path, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return explain(path, err)
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s: not a file: %w", path, os.ErrInvalid)
	}
	if err := pages.CheckStart(file, info.Size()); err != nil {
		return explain(path, err)
	}
	// A read-only bbolt reads only the meta pages as it opens. It goes by this page
	// size if both are damaged.
	bolt, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: boltLockWait, OpenFile: files.Open, PageSize: pages.SmallestSize})
	if err != nil {
		return explain(path, err)
	}
	defer bolt.Close()
	d := &db{path: path, identity: info, pageSize: bolt.Info().PageSize, log: slog.New(slog.DiscardHandler)}
	return bolt.View(func(native *bbolt.Tx) error {
		if native.Size() > info.Size() {
			return explain(path, pages.Damagef("it is cut short: %d bytes of %d", info.Size(), native.Size()))
		}
		snapshot := snapshotOf(native, file, d.pageSize)
		if native.Size() <= treeLimit {
			// Each Open comes here, and reading page by page would take twice as long.
			err = d.guard(native, func() error {
				return snapshot.Verify(bytes.NewReader(mapped(native)), func() bool { return ctx.Err() != nil })
			})
		} else {
			// Opening for writing reads this list, and a panic there would leave the file locked.
			err = snapshot.VerifyFreelist(file)
		}
		if errors.Is(err, pages.ErrGaveUp) {
			return ctx.Err()
		}
		if err != nil {
			return explain(path, err)
		}
		return (&tx{db: d, native: native}).run(fn)
	})
}

// mapped returns the pages as bbolt has mapped them. They stay there until the transaction ends.
func mapped(native *bbolt.Tx) []byte {
	address := native.DB().Info().Data // outside Go's heap, so nothing moves it
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), native.Size())
}

// A Count is the number of rows in one of the library's buckets.
type Count struct {
	Bucket string
	Rows   int
}

// Check reads all of a store's file, or of an app's database. It verifies the pages,
// and the checksum of each of the library's rows.
func Check(ctx context.Context, path string) (counts []Count, err error) {
	path, err = resolve(path)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path + lockSuffix); err == nil {
		owner, err := Lock(ctx, path, 200*time.Millisecond)
		if err != nil {
			return nil, err
		}
		defer owner.Close()
	}
	err = inspect(ctx, path, math.MaxInt64, func(t *tx) error {
		err := t.native.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			if !bytes.HasPrefix(name, []byte(store.ReservedPrefix)) {
				return nil
			}
			count, err := t.countRows(string(name), bucket)
			if err != nil {
				return err
			}
			counts = append(counts, Count{Bucket: string(name), Rows: count})
			return ctx.Err()
		})
		if err != nil {
			return explain(path, err)
		}
		for problem := range t.native.Check() {
			err = pages.Damagef("%v", problem)
		}
		return explain(path, err)
	})
	return counts, err
}

// countRows reads one of the library's tables.
func (t *tx) countRows(name string, bucket *bbolt.Bucket) (count int, err error) {
	table := t.rowsOf(bucket)
	if strings.HasSuffix(name, ":meta") {
		if err := checkFormat(table); err != nil {
			return 0, err
		}
	}
	all := table.from(nil)
	if storeName, isLedger := strings.CutSuffix(name, ":ledger"); isLedger {
		meta := t.native.Bucket([]byte(storeName + ":meta"))
		if meta == nil {
			abortDamaged("the bucket %s:meta is missing", storeName)
		}
		all = (&packed{tx: t, rows: table, meta: t.rowsOf(meta)}).from(nil)
	}
	for range all {
		count++
	}
	return count, nil
}
