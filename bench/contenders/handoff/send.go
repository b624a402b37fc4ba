package main

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/bench/internal/boltstore"
	"github.com/localhandoff/handoff/bench/internal/worker"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/sender"
)

// fillBytes is the size of the commits in which a backlog is enqueued.
const fillBytes = 256 << 10

type sending struct {
	*sender.Sender
	ids     string
	counter atomic.Uint64 // for ordered IDs
	filled  uint64

	// For EnqueueTx:
	db      *bbolt.DB
	callers sync.Map // by ID
}

func (s *sending) open(setup worker.Setup) worker.Sender {
	config := sender.Config{Name: worker.SenderName, To: worker.ReceiverName, Dir: setup.Dir}
	config.Now, config.Retention = clock(setup)
	if setup.API == "EnqueueTx" {
		s.db = boltstore.Open(setup.Dir, "app.db")
		config.DB, config.OnResult = s.db, s.onResult
	}
	s.Sender, s.ids, s.filled = worker.Must(sender.Open(ctx, config)), setup.IDs, setup.Before
	s.counter.Store(setup.Before)
	return worker.Sender{Call: s.call, CallAll: s.callAll, Pending: func() int {
		worker.Check(s.Flush(ctx))
		return s.Status().Pending
	}}
}

func (s *sending) chosenID() handoff.ID {
	if s.ids == "random" {
		return textID(rand.Uint64(), rand.Uint64())
	}
	return textID(0, s.counter.Add(1))
}

func textID(high, low uint64) handoff.ID {
	var raw [16]byte
	var text [32]byte
	binary.BigEndian.PutUint64(raw[:], high)
	binary.BigEndian.PutUint64(raw[8:], low)
	hex.Encode(text[:], raw[:])
	return handoff.ID(text[:])
}

func (s *sending) call(id, payload []byte) uint64 {
	switch {
	case id != nil:
		return wait(worker.Must(sender.Enqueue(ctx, s.Sender, kind, payload, sender.WithID(handoff.ID(hex.EncodeToString(id))))))
	case s.db != nil:
		return s.callInTx(payload)
	case s.ids == "default":
		return wait(worker.Must(sender.Enqueue(ctx, s.Sender, kind, payload)))
	}
	return wait(worker.Must(sender.Enqueue(ctx, s.Sender, kind, payload, sender.WithID(s.chosenID()))))
}

func wait(op *sender.Op[uint64]) uint64 {
	sequence, err := op.Wait(ctx)
	if _, rejected := errors.AsType[*handoff.Rejection](err); rejected {
		return 0
	}
	return worker.Must(sequence, err)
}

func (s *sending) enqueueAll(payloads [][]byte) []*sender.Op[uint64] {
	if s.ids == "default" {
		return worker.Must(sender.EnqueueAll(ctx, s.Sender, kind, payloads))
	}
	ids := make([]handoff.ID, len(payloads))
	for i := range ids {
		ids[i] = s.chosenID()
	}
	return worker.Must(sender.EnqueueAll(ctx, s.Sender, kind, payloads, sender.WithIDs(ids)))
}

func (s *sending) callAll(payloads [][]byte, results []uint64) {
	for i, op := range s.enqueueAll(payloads) {
		results[i] = wait(op)
	}
}

func (s *sending) callInTx(payload []byte) uint64 {
	result := make(chan uint64, 1)
	worker.Check(s.db.Update(func(tx *bbolt.Tx) error {
		id, err := sender.EnqueueTx(tx, s.Sender, kind, payload)
		s.callers.Store(id, result)
		return err
	}))
	return <-result
}

func (s *sending) onResult(tx *sender.Tx, entry sender.Entry) error {
	var sequence uint64
	worker.Check(entry.DecodeResult(&sequence))
	tx.OnCommit(func() {
		if caller, ok := s.callers.LoadAndDelete(entry.ID); ok {
			caller.(chan uint64) <- sequence
		}
	})
	return nil
}

// fill tags the payloads 1, 2, 3 and so on, which must become their sequence numbers.
func (s *sending) fill(r worker.Request) worker.Reply {
	payloads := worker.Payloads(min(max(fillBytes/r.Size, 1), r.Ops), r.Size)
	began := time.Now()
	for left := r.Ops; left > 0; left -= len(payloads) {
		payloads = payloads[:min(left, len(payloads))]
		for _, p := range payloads {
			s.filled++
			worker.Tag(p, s.filled, false)
		}
		s.enqueueAll(payloads)
	}
	return worker.Reply{Took: time.Since(began)}
}

func (s *sending) flush(worker.Request) worker.Reply {
	worker.Check(s.Flush(ctx))
	status := s.Status()
	worker.Require(status.Pending == 0 && status.Refused == 0, "after Flush, %d are pending and %d refused", status.Pending, status.Refused)
	return worker.Reply{}
}

// verify needs ordered IDs. Its reply counts the answers that were replays.
func (s *sending) verify(r worker.Request) (reply worker.Reply) {
	for n := uint64(1); n <= uint64(r.Ops); n++ {
		entry := worker.Must(s.Get(textID(0, n)))
		var sequence uint64
		worker.Check(entry.DecodeResult(&sequence))
		worker.Require(sequence == n, "operation %d has the result %d", n, sequence)
		if entry.Replayed {
			reply.Ops++
		}
	}
	return reply
}
