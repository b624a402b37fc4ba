package sender

import (
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// prune removes operations that finished long ago, unless the app has yet to be told of them.
func (s *Sender) prune(tx *store.Tx, from []byte, cutoff uint64) (next []byte) {
	var doomed, held [][]byte
	seen := 0
	next = tx.Ledger().Scan(from, func(id, stored []byte) bool {
		if seen++; seen > store.SweepStep {
			return false
		}
		row, result := readIndexHead(stored)
		if result == nil || row.age >= cutoff {
			return true
		}
		if row.held {
			// An accepted one waits only for an OnResult, which this program does not have.
			if row, _ = getIndex(tx, string(id)); row.result.Status != wire.Accepted || s.config.OnResult != nil {
				return true
			}
			held = append(held, stampKey(row.stamp))
		}
		doomed = append(doomed, id)
		return true
	})
	tx.Ledger().Delete(doomed...)
	tx.Rows(heldTable).DeleteAll(held)
	return next
}
