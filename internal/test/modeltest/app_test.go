package modeltest

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

// A task is the payload of every random operation.
type task struct {
	Token    int // tells contents apart
	Kind     int // in taskKinds
	Reject   bool
	Retries  int // calls that say "not now"
	Failures int // calls after those that fail
}

const externalKind = 2

var (
	taskKinds = []handoff.Kind[task, int64]{
		handoff.NewKind[task, int64]("shared"), handoff.NewKind[task, int64]("bolt"), handoff.NewKind[task, int64]("external"),
	}
	countKind = handoff.NewKind[string, uint64]("count")

	effectsBucket = []byte("effects")
	resultsBucket = []byte("results")
)

func idOf(n int) handoff.ID { return handoff.ID(fmt.Sprint("id-", n)) }

// An effect is a row of the receiver's journal. Its Serial is the result, and is
// never given twice, so an answer names the very call that it rests on.
type effect struct {
	Task   task
	Serial int64
	Jumps  int64 // of the clock, so far
}

// An answer is what the sending app was told.
type answer struct {
	ID     handoff.ID
	Status string // "accepted", "mismatch", "forgotten", or a rejection's code
	Serial int64
}

func answerOf(entry sender.Entry) (a answer) {
	a.ID = entry.ID
	err := entry.DecodeResult(&a.Serial)
	switch rejection, rejected := errors.AsType[*handoff.Rejection](err); {
	case err == nil:
		a.Status = "accepted"
	case rejected:
		a.Status = rejection.Code
	case errors.Is(err, handoff.ErrMismatch):
		a.Status = "mismatch"
	case errors.Is(err, handoff.ErrForgotten):
		a.Status = "forgotten"
	default:
		a.Status = err.Error()
	}
	return a
}

func encode(n uint64, v any) (key, value []byte) {
	value, _ = json.Marshal(v) // plain structs
	return binary.BigEndian.AppendUint64(nil, n), value
}

func appendRow(tx *bbolt.Tx, name []byte, v any) error {
	bucket, err := tx.CreateBucketIfNotExists(name)
	if err != nil {
		return err
	}
	n, _ := bucket.NextSequence()
	return bucket.Put(encode(n, v))
}

func rows[T any](m *model, db *bbolt.DB, name []byte) (all []T) {
	m.Must(db.View(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(name)
		if bucket == nil {
			return nil
		}
		return bucket.ForEach(func(_, value []byte) error {
			all = append(all, *new(T))
			return json.Unmarshal(value, &all[len(all)-1])
		})
	}))
	return all
}

// verdict is the error with which this call of a task's handler ends.
func (m *model) verdict(t task) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch m.calls[t.Token]++; {
	case m.calls[t.Token] <= t.Retries:
		return handoff.Retry(time.Millisecond, nil)
	case m.calls[t.Token] <= t.Retries+t.Failures:
		return errors.New("a passing fault")
	case t.Reject:
		return handoff.Reject(rig.Refusal, "")
	}
	return nil
}

func (m *model) newEffect(t task) effect { return effect{t, m.serials.Add(1), m.jumps.Load()} }

// handle registers handlers that write first and decide afterwards.
func (m *model) handle(r *receiver.Receiver) {
	write := func(tx *receiver.Tx, t task) (int64, error) {
		e, journal := m.newEffect(t), tx.Bucket(string(effectsBucket))
		return e.Serial, journal.Put(encode(journal.NextSequence(), e))
	}
	receiver.Handle(r, taskKinds[0], func(tx *receiver.Tx, t task) (int64, error) {
		serial, err := write(tx, t)
		return serial, errors.Join(err, m.verdict(t))
	})
	receiver.HandleBolt(r, taskKinds[1], func(_ context.Context, tx *bbolt.Tx, _ receiver.Call, t task) (int64, error) {
		e := m.newEffect(t)
		return e.Serial, errors.Join(appendRow(tx, effectsBucket, e), m.verdict(t))
	})
	// This effect has a commit of its own, and only the call's key makes it happen once.
	receiver.HandleExternal(r, taskKinds[externalKind], func(ctx context.Context, call receiver.Call, t task) (serial int64, _ error) {
		verdict := m.verdict(t)
		if t.Reject || errors.Is(verdict, handoff.ErrPending) {
			return 0, verdict
		}
		err := r.Update(ctx, func(tx *receiver.Tx) (err error) {
			keys := tx.Bucket("keys")
			if known := keys.Get([]byte(call.Key)); known != nil {
				serial = int64(binary.BigEndian.Uint64(known))
				return nil
			}
			serial, err = write(tx, t)
			return errors.Join(err, keys.Put([]byte(call.Key), binary.BigEndian.AppendUint64(nil, uint64(serial))))
		})
		return serial, errors.Join(err, verdict)
	})
}

func (m *model) configureSender(c *sender.Config) {
	c.DB = m.outbox
	c.OnLost = func(*sender.Tx) error {
		m.losses.Add(1)
		return nil
	}
	if m.onResult {
		c.OnResult = func(tx *sender.Tx, entry sender.Entry) error {
			if err := appendRow(tx.Tx, resultsBucket, answerOf(entry)); err != nil || !m.chance(12) {
				return err
			}
			return errors.New("a passing fault")
		}
	}
}
