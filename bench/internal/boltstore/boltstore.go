// Package boltstore is a hand-tuned bbolt store, for the Redis peer and the floor.
package boltstore

import (
	"bytes"
	"crypto/sha256"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/bench/internal/peer"
	"github.com/localhandoff/handoff/bench/internal/worker"
)

// Inbox is the receiver's file, in a run's folder.
const Inbox = "inbox.db"

// Open opens a file with bbolt's fastest settings that lose nothing.
func Open(dir, name string) *bbolt.DB {
	options := bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType, InitialMmapSize: 1 << 30}
	return worker.Must(bbolt.Open(filepath.Join(dir, name), 0o600, &options))
}

// Apply gives each operation its effect once, and its result, in one commit.
func Apply(db *bbolt.DB, ops []*peer.Op) {
	worker.Check(db.Update(func(tx *bbolt.Tx) error {
		effects, seen := Bucket(tx, Effects, 1), Bucket(tx, "seen", 0.9)
		for _, op := range ops {
			hash := sha256.Sum256(op.Payload)
			if row := seen.Get(op.ID); row != nil {
				worker.Require(bytes.Equal(row[8:], hash[:]), "an ID came again with another payload")
				op.Result = worker.Number(row)
				continue
			}
			op.Result = Append(effects, op.Payload)
			row := append(append(make([]byte, 0, 8+len(hash)), worker.Key(op.Result)...), hash[:]...)
			worker.Check(seen.Put(op.ID, row))
		}
		return nil
	}))
}

// Count is the command that tallies the file Inbox.
func Count(r worker.Request) worker.Reply { return Tally(filepath.Join(r.Dir, Inbox), r.Before) }
