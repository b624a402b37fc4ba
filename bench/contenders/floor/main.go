// Command floor makes the commits that the job needs, in one process, with no transport.
package main

import (
	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/bench/internal/boltstore"
	"github.com/localhandoff/handoff/bench/internal/peer"
	"github.com/localhandoff/handoff/bench/internal/worker"
)

func main() {
	commands := worker.Sending(open)
	commands[worker.Count] = boltstore.Count
	worker.Serve(commands)
}

// floor serves one caller.
type floor struct {
	api           string
	outbox, inbox *bbolt.DB
	done          []*peer.Op
}

func open(setup worker.Setup) worker.Sender {
	f := &floor{api: setup.API, outbox: boltstore.Open(setup.Dir, "outbox.db"), inbox: boltstore.Open(setup.Dir, boltstore.Inbox)}
	return worker.Sender{
		Call: func(id, payload []byte) uint64 {
			op := peer.NewOp(id, payload)
			f.do([]*peer.Op{op}, id == nil && f.api != "")
			return op.Result
		},
		CallAll: func(payloads [][]byte, results []uint64) {
			ops := make([]*peer.Op, len(payloads))
			for i, p := range payloads {
				ops[i] = peer.NewOp(nil, p)
			}
			f.do(ops, true)
			for i, op := range ops {
				results[i] = op.Result
			}
		},
		Pending: func() int { return 0 },
	}
}

// do writes only the payloads and the effects if bare, with no hash and no record of the IDs.
func (f *floor) do(ops []*peer.Op, bare bool) {
	f.queue(ops)
	if f.api == "HandleExternal" {
		commit(f.inbox, "started", func(b *bbolt.Bucket) { worker.Check(b.Put([]byte("id"), ops[0].ID)) })
	}
	if bare {
		commit(f.inbox, boltstore.Effects, func(b *bbolt.Bucket) {
			for _, op := range ops {
				op.Result = boltstore.Append(b, op.Payload)
			}
		})
	} else {
		boltstore.Apply(f.inbox, ops)
	}
	if f.api == "EnqueueTx" {
		f.queue(nil) // the commit in which OnResult runs
	}
}

// queue stores ops, and removes the previous ones in the same commit.
func (f *floor) queue(ops []*peer.Op) {
	commit(f.outbox, "queue", func(b *bbolt.Bucket) {
		for _, op := range f.done {
			worker.Check(b.Delete(op.ID))
		}
		for _, op := range ops {
			worker.Check(b.Put(op.ID, op.Payload))
		}
	})
	f.done = ops
}

func commit(db *bbolt.DB, bucket string, write func(*bbolt.Bucket)) {
	worker.Check(db.Update(func(tx *bbolt.Tx) error {
		write(boltstore.Bucket(tx, bucket, 1))
		return nil
	}))
}
