package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/bench/internal/boltstore"
	"github.com/localhandoff/handoff/bench/internal/worker"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
)

// externalFile holds the tags of HandleExternal's effects, in order. It is
// never synced, so that only the library's commits are timed.
const externalFile = "external"

type receiving struct{ *receiver.Receiver }

func (r *receiving) open(request worker.Request) worker.Reply {
	config := receiver.Config{Name: worker.ReceiverName, Dir: request.Dir}
	config.Now, config.Retention = clock(request.Setup)
	began := time.Now()
	r.Receiver = worker.Must(receiver.Open(ctx, config))
	took := time.Since(began)
	switch request.API {
	case "HandleBolt":
		receiver.HandleBolt(r.Receiver, kind, func(_ context.Context, tx *bbolt.Tx, _ receiver.Call, payload []byte) (uint64, error) {
			return boltstore.Append(boltstore.Bucket(tx, boltstore.Effects, 1), payload), nil
		})
	case "HandleExternal":
		file, sequence := worker.Must(os.Create(filepath.Join(request.Dir, externalFile))), uint64(0)
		receiver.HandleExternal(r.Receiver, kind, func(_ context.Context, _ receiver.Call, payload []byte) (uint64, error) {
			sequence++
			_, err := file.Write(payload[:8])
			return sequence, err
		})
	default:
		receiver.Handle(r.Receiver, kind, put)
	}
	receiver.Handle(r.Receiver, handoff.NewKind[worker.Chore, struct{}](worker.ChoreKind), doChore)
	go func() { worker.Check(r.Serve(ctx)) }()
	return worker.Reply{Took: took}
}

// put rejects only after it has written, so that there is something to undo.
func put(tx *receiver.Tx, payload []byte) (uint64, error) {
	effects := tx.Bucket(boltstore.Effects)
	sequence := effects.NextSequence()
	err := effects.Put(worker.Key(sequence), worker.Effect(payload))
	if err == nil && worker.Unwanted(payload) {
		err = handoff.Reject("unwanted", "the payload asked for this")
	}
	return sequence, err
}

func doChore(tx *receiver.Tx, chore worker.Chore) (struct{}, error) {
	time.Sleep(chore.Sleep)
	chores := tx.Bucket("chores")
	return struct{}{}, chores.Put(worker.Key(chores.NextSequence()), chore.Pad)
}

func (r *receiving) await(request worker.Request) worker.Reply {
	worker.Until(func() (done bool) {
		worker.Check(r.View(ctx, func(tx *receiver.Tx) error {
			done = tx.Bucket(boltstore.Effects).Sequence() >= uint64(request.Ops)
			return nil
		}))
		return done
	})
	return worker.Reply{}
}

func count(r worker.Request) (reply worker.Reply) {
	if r.API != "HandleExternal" {
		return boltstore.Tally(r.Inbox(), r.Before)
	}
	for tag := range slices.Chunk(worker.Must(os.ReadFile(filepath.Join(r.Dir, externalFile))), 8) {
		reply.Tally.Add(reply.Tally.Count+1, worker.Number(tag))
	}
	return reply
}
