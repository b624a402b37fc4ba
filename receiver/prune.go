package receiver

import (
	"bytes"

	"github.com/localhandoff/handoff/internal/store"
)

// prune removes records that are old and that no sender can still ask for.
func prune(tx *store.Tx, from []byte, cutoff uint64) (next []byte) {
	type outbox struct {
		from string
		id   outboxID
	}
	type change struct{ before, after marks }
	var (
		changes = map[outbox]*change{}
		doomed  [][]byte
		seen    int
		r       record
	)
	marksOf := func(key []byte, id outboxID) *marks {
		sender, _, _ := bytes.Cut(key, []byte{0})
		c := changes[outbox{string(sender), id}]
		if c == nil {
			m := getMarks(tx, marksKey(string(sender), id))
			c = &change{m, m}
			changes[outbox{string(sender), id}] = c
		}
		return &c.after
	}
	next = tx.Ledger().Scan(from, func(key, row []byte) bool {
		if seen++; seen > store.SweepStep {
			return false
		}
		r = record{answered: r.answered[:0]}
		if r.readHead(row); r.age >= cutoff || r.starts > 0 {
			return true
		}
		for _, a := range r.answered {
			if a.stamp > marksOf(key, a.outbox).settled {
				return true
			}
		}
		for _, a := range r.answered {
			m := marksOf(key, a.outbox)
			m.pruned = max(m.pruned, a.stamp)
		}
		doomed = append(doomed, key)
		return true
	})
	tx.Ledger().Delete(doomed...)
	for o, c := range changes {
		if c.after != c.before {
			c.after.put(tx, marksKey(o.from, o.id))
		}
	}
	return next
}
