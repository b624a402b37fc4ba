package receiver_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

// A trapError runs a function when it is printed or unwrapped.
type trapError struct{ onError, onUnwrap func() }

func (e *trapError) Error() string {
	if e.onError != nil {
		e.onError()
	}
	return "trap"
}

func (e *trapError) Unwrap() error {
	if e.onUnwrap != nil {
		e.onUnwrap()
	}
	return nil
}

// misdeeds returns the ways in which an app's function can go wrong, short of ending the process.
func misdeeds(w *rig.World) map[string]func() error {
	other := w.DB()
	w.Must(other.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucket([]byte("b"))
		return errors.Join(err, bucket.Put([]byte("k"), make([]byte, 70_000)))
	}))
	inOther := func(misuse func(*bbolt.Bucket)) func() error {
		return func() error {
			return other.View(func(tx *bbolt.Tx) error { misuse(tx.Bucket([]byte("b"))); return nil })
		}
	}
	unprintable := new(trapError)
	unprintable.onError = func() { panic(unprintable) }
	return map[string]func() error{
		"a typed nil":                func() error { return (*trapError)(nil) },
		"a nil Rejection":            func() error { return (*handoff.Rejection)(nil) },
		"a wrapped nil Retry":        func() error { return fmt.Errorf("later: %w", (*handoff.RetryError)(nil)) },
		"Error panics":               func() error { return &trapError{onError: func() { panic("no") }} },
		"Error calls Goexit":         func() error { return &trapError{onError: runtime.Goexit} },
		"Error panics with itself":   func() error { return unprintable },
		"Unwrap panics":              func() error { return &trapError{onUnwrap: func() { panic("no") }} },
		"a Retry's cause panics":     func() error { return handoff.Retry(0, unprintable) },
		"an unprintable panic":       func() error { panic(unprintable) },
		"Goexit":                     func() error { runtime.Goexit(); return nil },
		"a fault in another mapping": inOther(func(b *bbolt.Bucket) { b.Get([]byte("k"))[0]++ }),
		"a panic in another bbolt":   inOther(func(b *bbolt.Bucket) { b.Cursor().Next(); b.Cursor().Bucket().Tx().Commit() }), //nolint:errcheck // it panics
	}
}

var misbehave = handoff.NewKind[string, uint64]("misbehave")

// R10, R14, X4
func TestWhatAHandlerDoesIsItsOwnFailure(t *testing.T) {
	places := map[string]struct {
		register func(r *receiver.Receiver, misdeed func() error)
		want     string
	}{
		"Handle": {want: "rejected failed", register: func(r *receiver.Receiver, misdeed func() error) {
			receiver.Handle(r, misbehave, func(tx *receiver.Tx, line string) (uint64, error) {
				_, _ = rig.WriteLine(tx, line)
				return 0, misdeed()
			})
		}},
		"HandleBolt": {want: "rejected failed", register: func(r *receiver.Receiver, misdeed func() error) {
			receiver.HandleBolt(r, misbehave, func(_ context.Context, tx *bbolt.Tx, _ receiver.Call, _ string) (uint64, error) {
				_ = tx.DeleteBucket([]byte("journal"))
				return 0, misdeed()
			})
		}},
		"HandleExternal": {want: "forgotten failed", register: func(r *receiver.Receiver, misdeed func() error) {
			receiver.HandleExternal(r, misbehave, func(context.Context, receiver.Call, string) (uint64, error) { return 0, misdeed() })
		}},
	}
	for place, p := range places {
		for name, misdeed := range misdeeds(rig.New(t)) {
			t.Run(place+"/"+name, func(t *testing.T) {
				w := rig.New(t)
				r, counted := w.Receiver(noWaits(10)), handoff.NewKind[string, uint64]("counted")
				var calls, neighbourCalls atomic.Int32
				p.register(r, func() error { calls.Add(1); return misdeed() })
				receiver.Handle(r, counted, func(tx *receiver.Tx, line string) (uint64, error) {
					neighbourCalls.Add(1)
					return rig.WriteLine(tx, line)
				})
				w.Serve(r)
				peer, bad := w.Connect(rig.Hello(0, 0)), ofKind(misbehave, "bad", "bad", 0, 0)
				peer.Send(ofKind(counted, "a", "a", 0, 0), bad, ofKind(counted, "b", "b", 0, 0), bad, bad)
				for _, want := range []string{"accepted", "retry", "accepted", "retry", p.want} {
					peer.Want(want)
				}
				w.WantJournal(r, "a", "b")
				if calls.Load() != 3 || neighbourCalls.Load() != 2 {
					t.Fatalf("it ran %d times, and its two neighbours %d", calls.Load(), neighbourCalls.Load())
				}
			})
		}
	}
}

func TestWhatAnyOtherCallbackDoesLeavesTheStoreWorking(t *testing.T) {
	for name, misdeed := range misdeeds(rig.New(t)) {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t)
			provoke := func() {
				if err := misdeed(); err != nil {
					_ = err.Error()
				}
			}
			replace := func(_ []string, attr slog.Attr) slog.Attr { provoke(); return attr }
			r := w.Receiver(func(c *receiver.Config) {
				c.Logger = slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{ReplaceAttr: replace}))
			})
			after := make(chan struct{})
			receiver.HandleBolt(r, misbehave, func(_ context.Context, tx *bbolt.Tx, _ receiver.Call, _ string) (uint64, error) {
				tx.OnCommit(provoke)
				return 7, nil
			})
			w.Must(r.Update(w.Ctx, func(tx *receiver.Tx) error {
				tx.AfterCommit(provoke)
				tx.AfterCommit(func() { close(after) })
				return nil
			}))
			rig.Receive(w, after)
			w.Serve(r)

			var offers atomic.Int32
			s := w.Sender(func(c *sender.Config) {
				c.OnStatus = func(sender.Status) { provoke() }
				c.OnResult = func(*sender.Tx, sender.Entry) error {
					if offers.Add(1) == 1 {
						return misdeed()
					}
					return nil
				}
			})
			op, err := sender.Enqueue(w.Ctx, s, misbehave, "")
			w.Must(err)
			w.WantLine(op, 7)
			w.Eventually("the answer is offered again", func() bool { return offers.Load() > 1 })
			w.WantRejection(rig.ErrOf(receiver.Apply(w.Ctx, r, handoff.NewKind[int, int]("logged"), "", 0)), handoff.CodeUnknownKind)
			w.WantLine(w.Enqueue(s, "a"), 1)
			w.Must(s.Close())
		})
	}
}

func TestAFollowUpIsSentThoughAnEarlierOnCommitPanics(t *testing.T) {
	w := rig.New(t)
	db := w.DB()
	r, s := w.Receiver(inDB(db)), w.Sender(func(c *sender.Config) { c.DB = db })
	receiver.HandleBolt(r, misbehave, func(_ context.Context, tx *bbolt.Tx, _ receiver.Call, line string) (uint64, error) {
		tx.OnCommit(func() { panic("no") })
		return 0, rig.ErrOf(sender.EnqueueTx(tx, s, rig.Write, line))
	})
	w.Serve(r)
	w.WantLine(w.Enqueue(s, "a"), 1)
	w.Must(s.Flush(w.Ctx))
	w.Must(rig.ErrOf(receiver.Apply(w.Ctx, r, misbehave, "", "b")))
	w.AwaitJournal(r, "a", "b")
}

// An exiting value calls Goexit as it is decoded.
type exiting struct{}

func (*exiting) UnmarshalCBOR([]byte) error {
	runtime.Goexit()
	return nil
}

func TestGoexitWhileAPayloadIsDecodedIsAFailure(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver(noWaits(0))
	receiver.Handle(r, handoff.NewKind[exiting, uint64](misbehave.Name()), func(*receiver.Tx, exiting) (uint64, error) { return 0, nil })
	w.Serve(r)
	peer := w.Connect(rig.Hello(1, 0))
	peer.Send(ofKind(misbehave, "a", "a", 1, 0), rig.Op("b", "b", 2, 1))
	if message := peer.Want("rejected failed").Message; !strings.Contains(message, "Goexit") {
		t.Fatalf("the message is %q", message)
	}
	peer.Want("accepted")
}

func TestUpdateAndViewPassOnAPanicsOwnValue(t *testing.T) {
	w := rig.New(t)
	r, value := w.Receiver(), &trapError{}
	for name, call := range map[string]func(context.Context, func(*receiver.Tx) error) error{"Update": r.Update, "View": r.View} {
		func() {
			defer func() {
				if got := recover(); got != value {
					t.Errorf("%s panicked with %#v", name, got)
				}
			}()
			_ = call(w.Ctx, func(*receiver.Tx) error { panic(value) })
		}()
		if err := call(w.Ctx, func(*receiver.Tx) error { return (*trapError)(nil) }); err != (*trapError)(nil) { //nolint:errorlint // the very value
			t.Errorf("%s returned %#v", name, err)
		}
	}
	err := r.Update(w.Ctx, func(tx *receiver.Tx) error {
		_, _ = rig.WriteLine(tx, "undone")
		runtime.Goexit()
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "Goexit") {
		t.Fatalf("after Goexit, Update gave %v", err)
	}
	w.Must(rig.ErrOf(receiver.Apply(w.Ctx, r, rig.Write, "", "a")))
	w.WantJournal(r, "a")
}

func TestAContextIsNestedOnlyWhileItsFunctionRuns(t *testing.T) {
	w := rig.New(t)
	kept := make(chan context.Context, 3)
	r := w.Receiver()
	receiver.Handle(r, misbehave, func(tx *receiver.Tx, _ string) (uint64, error) {
		ctx := tx.Context()
		tx.AfterCommit(func() { kept <- ctx })
		return 0, nil
	})
	w.Serve(r)
	s := w.Sender(func(c *sender.Config) {
		c.OnResult = func(tx *sender.Tx, _ sender.Entry) error {
			kept <- tx.Context()
			return nil
		}
	})
	w.Must(rig.ErrOf(sender.Enqueue(w.Ctx, s, misbehave, "")))
	w.Must(s.Flush(w.Ctx))
	w.Must(r.View(w.Ctx, func(tx *receiver.Tx) error {
		kept <- tx.Context()
		testenv.WantError(t, r.Update(tx.Context(), nil), handoff.ErrNested, "")
		return nil
	}))
	for range 3 {
		w.Must(r.Update(rig.Receive(w, kept), func(*receiver.Tx) error { return nil }))
	}
}
