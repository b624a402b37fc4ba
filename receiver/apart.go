package receiver

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"

	"github.com/localhandoff/handoff/internal/deaths"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// An apartCall is the call of a handler that does not share a transaction: one
// with a commit of its own, or an external one.
type apartCall struct {
	place    place
	op       *wire.Op
	deathKey deaths.Key
	invoke   invocation
	call     Call
	verdict  verdict
}

// runKey names an operation in Receiver.running, whose values are *apartCall.
type runKey struct{ from, id string }

// inProgress is asked for the loaded record, since only one with a start can be running.
func (d *decision) inProgress(id string) bool {
	if d.record.starts == 0 {
		return false
	}
	_, running := d.running.Load(runKey{d.from, id})
	return running
}

// setApart ends the batch at the loaded operation. An external handler's start
// goes into this transaction, so that it is synced before the call.
func (d *decision) setApart(place place, invoke invocation) {
	d.apart = &apartCall{place: place, op: d.op, deathKey: d.deathKey, invoke: invoke, call: d.callOf(d.op)}
	if place != external {
		return
	}
	record := &d.record
	if record.starts == 0 {
		origin := binary.BigEndian.AppendUint64(append([]byte(nil), d.outbox[:]...), d.op.Stamp)
		sum := sha256.Sum256(append(origin, d.key...))
		record.callKey = [16]byte(sum[:])
	}
	record.starts++
	record.fingerprint, record.age = d.fingerprint, d.tx.Age()
	record.put(d.tx, d.key)
	d.apart.call.Key, d.apart.call.Attempt = hex.EncodeToString(record.callKey[:]), int(record.starts)
	d.running.Store(runKey{d.from, d.op.ID}, d.apart)
	d.inExternal.Add(externalCost(d.op))
}

// externalCost is what an operation counts toward externalBytes.
func externalCost(op *wire.Op) int64 { return int64(max(len(op.Payload)-freeBytes, 0)) }

// lacksRoom reports whether the loaded operation must wait for other external handlers to return.
func (d *decision) lacksRoom() bool {
	return d.handlers[d.op.Kind].place == external && d.inExternal.Load()+externalCost(d.op) > externalBytes
}

func (s *stream) callExternal() {
	a := s.apart
	if s.life.Err() != nil || s.ended {
		a.verdict = verdict{ending: putOff, message: shuttingDown} // there was no call, so its start is taken back
		return
	}
	a.verdict = s.invokeExternal(a)
}

// callBolt runs a handler in a transaction of its own. If it fails, that is
// rolled back, and the next step records the failure.
func (s *stream) callBolt(ctx context.Context) error {
	a := s.apart
	err := s.transact(ctx, s.store.Alone, func(d *decision) error {
		// Another copy may have been decided since the shared transaction.
		d.load(a.op)
		var result wire.Result
		v, exited := d.isolate(func() {
			var call invocation
			if result, call = d.decide(); call != nil {
				a.verdict = d.invoke(call)
			}
		})
		if exited {
			a.verdict = v
		}
		if a.verdict.ending == succeeded {
			result = d.conclude(a.verdict)
		} else if a.verdict.ending != notCalled {
			return errRollBack
		}
		d.answer(a.op.ID, result)
		return nil
	})
	if errors.Is(err, errRollBack) {
		return nil
	}
	s.apart = nil
	return err
}

var errRollBack = errors.New("the handler failed")

// resume answers the operation that was set apart, from what its handler returned.
func (d *decision) resume() {
	a := d.release()
	d.load(a.op)
	if a.place == ownCommit {
		if result, call := d.decide(); call == nil {
			d.answer(a.op.ID, result)
			return
		}
	} else if a.verdict.ending == putOff {
		d.takeBackStart()
	}
	d.answer(a.op.ID, d.conclude(a.verdict))
}

func (d *decision) takeBackStart() {
	if d.record.starts == 0 {
		store.Damage("the start of %q is missing", d.op.ID)
	}
	if d.record.starts--; d.record.starts == 0 && d.record.failures == 0 {
		d.tx.Ledger().Delete(d.key)
	} else {
		d.record.put(d.tx, d.key)
	}
}

func (s *stream) release() *apartCall {
	a := s.apart
	s.apart = nil
	if a.place == external {
		s.running.CompareAndDelete(runKey{s.from, a.op.ID}, a)
		s.inExternal.Add(-externalCost(a.op))
	}
	return a
}

// abandon gives up the operation that was set apart in a transaction that failed.
func (s *stream) abandon() {
	if s.apart != nil {
		s.answer(s.release().op.ID, wire.Result{})
	}
}

// windUp stores what is outstanding when nobody is left to answer. An external
// handler that has yet to be called is not, since the sender may be cancelling.
func (s *stream) windUp() {
	if s.busy() && s.apart.place != external {
		s.apart = nil
	}
	if s.ended, s.settleNow = true, true; s.busy() || s.settled > 0 {
		if _, _, err := s.step(s.life, nil); err != nil && s.life.Err() == nil {
			s.log.Warn("cannot store the end of a connection", "from", s.from, "error", err)
		}
	}
}
