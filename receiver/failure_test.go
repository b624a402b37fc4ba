package receiver_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/wire"
)

// noWaits gives a handler that many more tries, with no wait before any.
func noWaits(tries int) func(*receiver.Config) {
	return func(c *receiver.Config) { c.FailureWaits = make([]time.Duration, tries) }
}

// R10
func TestAnErrorIsTriedAgainForAMinuteAndABugTwice(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver(func(c *receiver.Config) { c.FailureWaits = nil })
	tooLarge := handoff.NewKind[string, []byte]("too large")
	receiver.Handle(r, tooLarge, func(*receiver.Tx, string) ([]byte, error) { return make([]byte, wire.MaxBody), nil })
	waits := func(apply func() error) (first, total time.Duration) {
		for {
			err := apply()
			later, again := errors.AsType[*handoff.RetryError](err)
			if !again {
				w.WantRejection(err, handoff.CodeFailed)
				return first, total
			}
			if total == 0 {
				first = later.After
			}
			total += later.After
		}
	}
	for name, c := range map[string]struct {
		apply func() error
		total time.Duration
	}{
		"an error": {func() error { return rig.ErrOf(receiver.Apply(w.Ctx, r, rig.Write, "a", "fail")) }, time.Minute},
		"a panic":  {func() error { return rig.ErrOf(receiver.Apply(w.Ctx, r, rig.Write, "b", "panic")) }, 300 * time.Millisecond},
		"a result": {func() error { return rig.ErrOf(receiver.Apply(w.Ctx, r, tooLarge, "c", "")) }, 300 * time.Millisecond},
	} {
		if first, total := waits(c.apply); first != 100*time.Millisecond || total != c.total {
			t.Errorf("after %s the waits start at %v and add up to %v", name, first, total)
		}
	}
}

func TestFailureWaitsMayShrinkBetweenLaunches(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver(noWaits(5))
	for range 4 {
		if _, err := receiver.Apply(w.Ctx, r, rig.Write, "a", "fail"); !errors.Is(err, handoff.ErrPending) {
			t.Fatalf("got %v", err)
		}
	}
	w.Must(r.Close())
	w.WantRejection(rig.ErrOf(receiver.Apply(w.Ctx, w.Receiver(noWaits(0)), rig.Write, "a", "fail")), handoff.CodeFailed)

	config := w.ReceiverConfig()
	config.FailureWaits = []time.Duration{-1}
	if _, err := receiver.Open(w.Ctx, config); err == nil || !strings.Contains(err.Error(), "negative") {
		t.Fatalf("got %v", err)
	}
}

// These have the shapes of the errors of three SQLite drivers.
type (
	codeMethodError struct{ code int }
	codeFieldError  struct{ Code int32 }
	codeValueError  uint8
)

func (e *codeMethodError) Code() int     { return e.code }
func (e *codeMethodError) Error() string { return fmt.Sprintf("database is locked (%d)", e.code) }
func (codeFieldError) Error() string     { return "database or disk is full" }
func (codeValueError) Error() string     { return "sqlite3: out of memory" }

// R9, X2
func TestAFaultThatPassesIsNotCountedAndItsStartStands(t *testing.T) {
	passing := map[error]bool{
		&codeMethodError{5}: true, &codeMethodError{517}: true, codeFieldError{13}: true, codeValueError(7): true, handoff.ErrDiskFull: true,
		&codeMethodError{1}: false, codeFieldError{5}: false, errors.New("no note is called database is locked"): false,
	}
	passing[&os.PathError{Op: "fork/exec", Path: "lp", Err: syscall.EAGAIN}] = true
	passing[&os.PathError{Op: "lock", Path: "file", Err: syscall.EAGAIN}] = false
	for _, shortage := range shortages {
		passing[&handoff.Rejection{ID: "another", Code: "disk", Message: shortage.Error()}] = false
		passing[&os.PathError{Op: "open", Path: "file", Err: shortage}] = true
	}
	for fault, passes := range passing {
		t.Run(fault.Error(), func(t *testing.T) {
			w := rig.New(t)
			r := w.Receiver(noWaits(0))
			receiver.HandleExternal(r, printPage, func(_ context.Context, call receiver.Call, _ string) (int, error) {
				if call.Attempt < 4 {
					return 0, errors.Join(errors.New("printing"), fmt.Errorf("saving: %w", fault))
				}
				return call.Attempt, nil
			})
			w.Serve(r)
			peer, op := w.Connect(rig.Hello(1, 0)), ofKind(printPage, "a", "a", 1, 0)
			if !passes {
				peer.Ask(op, "forgotten failed")
				return
			}
			peer.Ask(op, "retry")
			op.Cancel = true
			peer.Ask(op, "retry")
			peer.Ask(op, "retry")
			peer.Ask(op, "accepted")
		})
	}
}

// X2, X4
func TestOnlyAHandlersOwnAnswerSaysThatItHadNoEffect(t *testing.T) {
	third := rig.New(t)
	thirdApp := third.Start()
	_, refusal := third.Enqueue(third.Sender(), "reject").Wait(third.Ctx)
	_, delay := receiver.Apply(third.Ctx, thirdApp, rig.Write, "", "retry")
	unwrapped, _ := errors.AsType[*handoff.Rejection](refusal)
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"its refusal":              {refusal, "forgotten failed"},
		"its refusal, wrapped":     {fmt.Errorf("telling it: %w", refusal), "forgotten failed"},
		"its refusal, unwrapped":   {unwrapped, "forgotten failed"},
		"its delay":                {delay, "forgotten failed"},
		"its refusal, and our own": {errors.Join(refusal, handoff.Reject("ours", "")), "rejected ours"},
		"our own, written out":     {&handoff.Rejection{Code: "ours"}, "rejected ours"},
		"our delay, caused by it":  {handoff.Retry(0, refusal), "retry"},
	} {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t)
			r := w.Receiver(noWaits(0))
			receiver.HandleExternal(r, printPage, func(context.Context, receiver.Call, string) (int, error) { return 0, c.err })
			w.Serve(r)
			w.Connect(rig.Hello(1, 0)).Ask(ofKind(printPage, "a", "a", 1, 0), c.want)
		})
	}
}

// X2
func TestGoexitLeavesAnExternalHandlersStartStanding(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver(noWaits(1))
	var keys [2]atomic.Value
	receiver.HandleExternal(r, printPage, func(_ context.Context, call receiver.Call, _ string) (int, error) {
		keys[call.Attempt-1].Store(call.Key)
		if call.Attempt == 1 {
			runtime.Goexit()
		}
		return 0, nil
	})
	w.Serve(r)
	peer, op := w.Connect(rig.Hello(1, 0)), ofKind(printPage, "a", "a", 1, 0)
	peer.Ask(op, "retry")
	op.Cancel = true
	peer.Ask(op, "accepted")
	if keys[0].Load() != keys[1].Load() {
		t.Fatalf("the keys were %v and %v", keys[0].Load(), keys[1].Load())
	}
}
