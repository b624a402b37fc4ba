package receiver

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/localhandoff/handoff/internal/outcome"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// The store's ledger holds the records. docs/storage.md gives the rows of all tables.
const resourceTable = store.FirstTable

var tables = []string{"resources"}

type outboxID = [16]byte

// A record is what the receiver knows of one (from, id).
type record struct {
	fingerprint [sha256.Size]byte
	age         uint64
	answered    []answered
	result      wire.Result // its Status is empty until there is a final one

	// Until then:
	starts   uint64   // calls of an external handler that may have had an effect
	callKey  [16]byte // their Call.Key
	failures uint64
	failedAt int64 // Unix milliseconds
}

// answered is a stamp that got its final answer from a record.
type answered struct {
	outbox outboxID
	stamp  uint64
}

func (r *record) done() bool { return r.result.Status != "" }

func (r *record) lists(a answered) bool { return slices.Contains(r.answered, a) }

// recordKey sorts one sender's records together, by ID. No name holds a zero byte.
func recordKey(tx *store.Tx, from, id string) []byte {
	return append(append(append(tx.Buffer(len(from)+1+len(id)), from...), 0), id...)
}

func (r *record) put(tx *store.Tx, key []byte) {
	row := tx.Buffer(64 + 26*len(r.answered) + outcome.Size(&r.result))
	row = store.AppendUints(append(row, r.fingerprint[:]...), r.age, uint64(len(r.answered)))
	for _, a := range r.answered {
		row = store.AppendUints(append(row, a.outbox[:]...), a.stamp)
	}
	if row = store.AppendBool(row, r.done()); r.done() {
		row = outcome.Append(row, &r.result)
	} else {
		row = store.AppendUints(append(row, r.callKey[:]...), r.starts, r.failures, uint64(r.failedAt))
	}
	tx.Ledger().Put(key, row)
}

// readHead reads all but the result, and returns the fields that hold that, if there is one.
func (r *record) readHead(row []byte) (result *store.Fields) {
	f := store.Read(row)
	r.fingerprint, r.age = [sha256.Size]byte(f.Fixed(sha256.Size)), f.Uint()
	for range f.Uint() {
		r.answered = append(r.answered, answered{outboxID(f.Fixed(16)), f.Uint()})
	}
	if f.Bool() {
		return f
	}
	r.callKey, r.starts, r.failures, r.failedAt = [16]byte(f.Fixed(16)), f.Uint(), f.Uint(), int64(f.Uint())
	return nil
}

// get leaves r empty if there is no record.
func (r *record) get(tx *store.Tx, key []byte) {
	*r = record{answered: r.answered[:0]}
	if row := tx.Ledger().Get(key); row != nil {
		if result := r.readHead(row); result != nil {
			r.result = outcome.Read(result)
		}
	}
}

// marks is the row that is kept for ever for each outbox. Each number only rises.
type marks struct {
	last    uint64 // the highest stamp given a final answer
	settled uint64 // the sender has stored the answers up to here
	pruned  uint64 // the highest stamp whose record was pruned or lost
	lost    uint64 // the answers up to here were lost with an earlier store
}

const marksPrefix = "outbox:"

func marksKey(from string, outbox outboxID) []byte {
	return append([]byte(marksPrefix+from+":"), outbox[:]...)
}

// lastStamps returns the last stamp answered for each outbox.
func lastStamps(tx *store.Tx) map[outboxID]uint64 {
	lasts := map[outboxID]uint64{}
	tx.Rows(store.Meta).Scan([]byte(marksPrefix), func(key, row []byte) bool {
		if !bytes.HasPrefix(key, []byte(marksPrefix)) {
			return false
		}
		outbox := outboxID(key[len(key)-len(outboxID{}):])
		lasts[outbox] = max(lasts[outbox], readMarks(row).last)
		return true
	})
	return lasts
}

func getMarks(tx *store.Tx, key []byte) marks {
	row := tx.Rows(store.Meta).Get(key)
	if row == nil {
		return marks{}
	}
	return readMarks(row)
}

func readMarks(row []byte) marks {
	f := store.Read(row)
	return marks{f.Uint(), f.Uint(), f.Uint(), f.Uint()}
}

func (m marks) put(tx *store.Tx, key []byte) {
	tx.Rows(store.Meta).Put(key, store.AppendUints(tx.Buffer(4*store.MaxUintSize), m.last, m.settled, m.pruned, m.lost))
}

func version(tx *store.Tx, resource string) uint64 {
	if row := tx.Rows(resourceTable).Get([]byte(resource)); row != nil {
		return store.Read(row).Uint()
	}
	return 0
}

func setVersion(tx *store.Tx, resource string, version uint64) {
	if version == 0 {
		tx.Rows(resourceTable).Delete([]byte(resource))
	} else {
		tx.Rows(resourceTable).Put([]byte(resource), store.AppendUints(nil, version))
	}
}

// bump takes the time into account, so that a wiped or restored store does not
// hand out a version that a sender still holds for other content.
func bump(tx *store.Tx, resource string) uint64 {
	next := store.NextStamp(version(tx, resource), tx.Now())
	setVersion(tx, resource, next)
	return next
}
