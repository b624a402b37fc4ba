package boltstore

import (
	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/bench/internal/worker"
)

// Effects is the bucket that holds payloads by sequence number.
const Effects = "effects"

// Bucket returns a bucket whose pages are left as full as fill says.
func Bucket(tx *bbolt.Tx, name string, fill float64) *bbolt.Bucket {
	b := tx.Bucket([]byte(name))
	if b == nil {
		b = worker.Must(tx.CreateBucket([]byte(name)))
	}
	b.FillPercent = fill
	return b
}

// Append stores a payload's effect, and returns its sequence number.
func Append(effects *bbolt.Bucket, payload []byte) uint64 {
	sequence := worker.Must(effects.NextSequence())
	worker.Check(effects.Put(worker.Key(sequence), worker.Effect(payload)))
	return sequence
}

// Tally counts the effects in a file after the first few, and requires that
// their numbers have no gap.
func Tally(path string, before uint64) (reply worker.Reply) {
	db := worker.Must(bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true}))
	defer db.Close()
	worker.Check(db.View(func(tx *bbolt.Tx) error {
		c := tx.Bucket([]byte(Effects)).Cursor()
		for key, payload := c.Seek(worker.Key(before + 1)); key != nil; key, payload = c.Next() {
			reply.Tally.Add(worker.Number(key), worker.Number(payload))
			worker.Require(worker.Number(key) == before+reply.Tally.Count, "the effects have a gap")
		}
		return nil
	}))
	return reply
}
