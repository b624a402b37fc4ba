package storetest

import (
	"slices"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
)

// This file has the rules that ScanRecords and ScanEntries share. They promise no order.

// A scanner is one of those two methods on a store that is filled, and the method that
// deletes what it finds.
type scanner[T store.Tx] struct {
	*fixture[T]
	ids    []string // that the store holds, in order
	scan   func(tx T, cursor []byte, limit int, fn func(id string)) (next []byte)
	remove func(tx T, id string)
}

// sweep scans to the end with a transaction for each step, and returns the IDs in order.
// After each step it calls between, with the IDs of that step.
func (s scanner[T]) sweep(limit int, between func(seen []string)) (ids []string) {
	var cursor []byte
	for range 10_000 {
		var seen []string
		s.write(func(tx T) { cursor = s.scan(tx, cursor, limit, func(id string) { seen = append(seen, id) }) })
		if len(seen) > limit {
			s.t.Fatalf("a step with a limit of %d found %d", limit, len(seen))
		}
		ids = append(ids, seen...)
		between(seen)
		if cursor == nil {
			slices.Sort(ids)
			return ids
		}
	}
	s.t.Fatal("the scan does not end")
	return nil
}

func (s scanner[T]) all() []string { return s.sweep(1000, func([]string) {}) }

func (s scanner[T]) removeAll(ids []string) {
	s.write(func(tx T) {
		for _, id := range ids {
			s.remove(tx, id)
		}
	})
}

func (s scanner[T]) AScanFindsEachKeyOnceWithAnyLimit() {
	for _, limit := range []int{1, 7, len(s.ids) - 1, len(s.ids), len(s.ids) + 1} {
		equal(s.t, "the scan", s.sweep(limit, func([]string) {}), s.ids)
	}
}

// The cursor is kept in the [store.Clock].
func (s scanner[T]) AScanGoesOnAfterARestart() {
	equal(s.t, "the scan", s.sweep(len(s.ids)/3, func([]string) { s.reopen() }), s.ids)
}

func (s scanner[T]) AScanGoesOnAfterDeletesBehindItsCursor() {
	equal(s.t, "the scan", s.sweep(25, s.removeAll), s.ids)
	equal(s.t, "what is left", s.all(), nil)
}

// Most of what the first step has not reached is deleted, which is likely to include
// whatever the cursor names.
func (s scanner[T]) AScanGoesOnAfterDeletesAheadOfItsCursor() {
	var kept []string
	got := s.sweep(25, func(seen []string) {
		if kept != nil {
			return
		}
		var doomed []string
		for i, id := range s.ids {
			if slices.Contains(seen, id) || i%10 == 0 {
				kept = append(kept, id)
			} else {
				doomed = append(doomed, id)
			}
		}
		s.removeAll(doomed)
	})
	equal(s.t, "the scan", got, kept)
}

// scanner fills the inbox with records.
func (in inbox) scanner() scanner[store.InboxTx] {
	ids := numberedIDs(200)
	in.write(func(tx store.InboxTx) {
		for _, id := range ids {
			addRecord(tx, id, []byte{0xf6})
		}
	})
	return scanner[store.InboxTx]{
		fixture: in.fixture,
		ids:     ids,
		scan: func(tx store.InboxTx, cursor []byte, limit int, fn func(string)) []byte {
			return tx.ScanRecords(cursor, limit, func(key rules.Key, _ *rules.Record) { fn(key.ID) })
		},
		remove: func(tx store.InboxTx, id string) { tx.DeleteRecord(keyOf(id)) },
	}
}

// scanner fills the outbox with finished operations.
func (o outbox) scanner() scanner[store.OutboxTx] {
	ids := numberedIDs(200)
	o.finished(letGo, ids...)
	return scanner[store.OutboxTx]{
		fixture: o.fixture,
		ids:     ids,
		scan: func(tx store.OutboxTx, cursor []byte, limit int, fn func(string)) []byte {
			return tx.ScanEntries(cursor, limit, func(id string, _ *rules.Entry) { fn(id) })
		},
		remove: store.OutboxTx.DeleteEntry,
	}
}
