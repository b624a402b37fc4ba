package bolt

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/store"
)

// A tableID names a table of a store.
type tableID int

// Every store has a table for a few small rows, and the ledger. Its own follow.
const (
	metaTable tableID = iota
	ledgerTable
	firstOwnTable
)

// format is the version of the layout of inboxes and outboxes. Every format must
// keep this one row as it is.
const format = 1

var formatKey = []byte("format")

// A layout is the buckets of one store.
type layout struct {
	name    string    // such as "inbox:APP"
	buckets [][]byte  // by tableID
	fill    func(*tx) // adds a new store's own first rows, unless it is nil
}

func newLayout(name string, ownTables ...string) layout {
	l := layout{name: name}
	for _, table := range append([]string{"meta", "ledger"}, ownTables...) {
		l.buckets = append(l.buckets, []byte(store.ReservedPrefix+name+":"+table))
	}
	return l
}

// isIn reports whether the file has any of the buckets.
func (l *layout) isIn(native *bbolt.Tx) bool {
	return slices.ContainsFunc(l.buckets, func(name []byte) bool { return native.Bucket(name) != nil })
}

func (l *layout) create(t *tx, now time.Time) {
	for _, name := range l.buckets {
		_, err := t.native.CreateBucket(name)
		must(err)
	}
	t.rows(metaTable).put(formatKey, appendUints(nil, format))
	t.rows(ledgerTable).put([]byte(lastBlock), nil)
	t.PutClock(store.NewClock(now))
	if l.fill != nil {
		l.fill(t)
	}
}

// check makes sure of the format, and that each table can be read.
func (l *layout) check(t *tx) error {
	if err := checkFormat(t.rows(metaTable)); err != nil {
		return err
	}
	for id := range l.buckets {
		t.rows(tableID(id)).isEmpty()
	}
	t.rows(ledgerTable).need([]byte(lastBlock))
	return nil
}

func checkFormat(meta *rows) error {
	if found := meta.need(formatKey).uint(); found != format {
		return fmt.Errorf("it has format %d and this program knows only %d, so use a newer version: %w", found, format, errors.ErrUnsupported)
	}
	return nil
}
