package sender_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

var blob = handoff.NewKind[string, []byte]("blob")

func TestLargeAnswersWaitUntilOthersAreStored(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	receiver.Handle(r, blob, func(*receiver.Tx, string) ([]byte, error) { return make([]byte, 512<<10), nil })
	w.Serve(r)
	gate := w.Gate()
	s := w.Sender(func(c *sender.Config) {
		c.OnResult = func(*sender.Tx, sender.Entry) error { gate.Pass(); return nil }
	})
	_, err := sender.EnqueueAll(w.Ctx, s, blob, make([]string, 40))
	w.Must(err)
	gate.Reached()
	w.Eventually("8 MiB of answers", func() bool { return s.Status().Pending <= 24 })
	time.Sleep(300 * time.Millisecond) // for more to come, which none may
	pending := s.Status().Pending
	gate.Open()
	if pending < 23 {
		t.Errorf("%d answers of 512 KiB were in memory", 40-pending)
	}
	w.Must(s.Flush(w.Ctx))
}

func TestCancelCallsBackAnOperationInFlight(t *testing.T) {
	w := rig.New(t)
	r, gate := w.Receiver(), w.Gate()
	var calls atomic.Int32
	receiver.HandleExternal(r, blob, func(context.Context, receiver.Call, string) ([]byte, error) {
		calls.Add(1)
		gate.Pass()
		return nil, nil
	})
	w.Serve(r)
	s := w.Sender()
	ops, err := sender.EnqueueAll(w.Ctx, s, blob, make([]string, 3))
	w.Must(err)
	gate.Reached()
	w.Must(s.Cancel(w.Ctx, ops[1].ID()))
	w.Eventually("a new connection to find the first in progress", func() bool { return s.Status().HeadErr != nil })
	gate.Open()
	w.WantRejection(rig.ErrOf(ops[1].Wait(w.Ctx)), handoff.CodeCancelled)
	w.Must(rig.ErrOf(ops[2].Wait(w.Ctx)))
	if calls.Load() != 2 {
		t.Errorf("the handler ran %d times, want 2", calls.Load())
	}
}

func TestCancelHangsUpWithoutWaitingForATimeOut(t *testing.T) {
	w := rig.New(t)
	fake, s := w.Fake(), w.Sender()
	w.Enqueue(s, "a")
	second := w.Enqueue(s, "b")
	p := fake.Accept()
	rig.Next[*wire.Op](p)
	rig.Next[*wire.Op](p)
	w.Must(s.Cancel(w.Ctx, second.ID()))
	if m, err := p.Message(); !errors.Is(err, io.EOF) {
		t.Fatalf("got %v, %v; want the connection to end", m, err)
	}
	p = fake.Accept()
	if rig.Next[*wire.Op](p).Cancel || !rig.Next[*wire.Op](p).Cancel {
		t.Error("the second operation, and only that, should come again as cancelled")
	}
}

// An external handler that passed such an error on would claim to have had no effect.
func TestWaitNeverReturnsARetry(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	receiver.Handle(r, blob, func(*receiver.Tx, string) ([]byte, error) { return nil, handoff.Retry(time.Minute, errors.New("jam")) })
	w.Serve(r)
	s := w.Sender()
	op, err := sender.Enqueue(w.Ctx, s, blob, "")
	w.Must(err)
	w.Eventually("the answer", func() bool { return s.Status().HeadErr != nil })
	_, err = op.Wait(w.Soon())
	testenv.WantError(t, err, handoff.ErrPending, "not now: jam")
	if _, retry := errors.AsType[*handoff.RetryError](err); retry {
		t.Errorf("%v is a RetryError", err)
	}
}

func TestAResultThatDoesNotFitIsStillAccepted(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	receiver.Handle(r, blob, func(*receiver.Tx, string) ([]byte, error) { return []byte("x"), nil })
	w.Serve(r)
	op, err := sender.Enqueue(w.Ctx, w.Sender(), handoff.NewKind[string, int](blob.Name()), "")
	w.Must(err)
	testenv.WantError(t, rig.ErrOf(op.Wait(w.Ctx)), handoff.ErrBadResult, string(op.ID()))
}

func TestStatusShowsAFailingCallback(t *testing.T) {
	w := rig.New(t)
	w.Start()
	var mended atomic.Bool
	s := w.Sender(func(c *sender.Config) {
		c.OnResult = func(tx *sender.Tx, _ sender.Entry) error {
			if mended.Load() {
				return nil
			}
			bucket, _ := tx.CreateBucketIfNotExists([]byte("b"))
			return bucket.Cursor().Delete() // panics inside bbolt, and is no damage
		}
	})
	w.Enqueue(s, "a", sender.WithID("first"))
	w.Eventually("the failure", func() bool {
		err := s.Status().CallbackErr
		return err != nil && strings.Contains(err.Error(), `"first": panic`)
	})
	mended.Store(true)
	w.Eventually("its end", func() bool { return s.Status().CallbackErr == nil })
	w.Must(s.Flush(w.Ctx))
}
