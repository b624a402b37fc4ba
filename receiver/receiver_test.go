package receiver_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

// E2
func TestASecondReceiverOfOneNameFails(t *testing.T) {
	w := rig.New(t)
	first := w.Start()
	second := w.ReceiverConfig()
	second.Path = filepath.Join(t.TempDir(), "other.db")
	testenv.WantError(t, rig.ErrOf(receiver.Open(w.Ctx, second)), handoff.ErrInUse, rig.To)
	w.Connect(rig.Hello(0, 0)).Ask(rig.Op("a", "a", 0, 0), "accepted")
	w.Must(first.Close())
	w.WantJournal(w.Receiver(), "a")
}

func TestAFailedOpenLetsGoOfTheName(t *testing.T) {
	w := rig.New(t)
	unsynced := w.DB()
	unsynced.NoSync = true
	for mention, edit := range map[string]func(*receiver.Config){
		"Not A Name": func(c *receiver.Config) { c.Name = "Not A Name" },
		"retention":  func(c *receiver.Config) { c.Retention = time.Hour },
		"not both":   func(c *receiver.Config) { c.DB, c.Path = w.DB(), "x.db" },
		"NoSync":     inDB(unsynced),
	} {
		config := w.ReceiverConfig()
		edit(&config)
		if _, err := receiver.Open(w.Ctx, config); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v; want an error that mentions %s", err, mention)
		}
	}
	rig.WantNoGoroutines(t)
	w.Receiver()
}

func TestHandlersAreRegisteredOnceAndBeforeServe(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	wantPanic(t, "already", func() { receiver.Handle(r, rig.Write, rig.WriteLine) })
	wantPanic(t, "1 to 255", func() { receiver.Handle(r, handoff.NewKind[string, uint64](""), rig.WriteLine) })
	w.Serve(r)
	w.Connect(rig.Hello(0, 0))
	wantPanic(t, "before Serve", func() { handleBoltLines(r) })
	if r.Serve(w.Ctx) == nil {
		t.Fatal("a second Serve gave no error")
	}
}

func TestServeEndsWithItsContextAndCallsFailAfterClose(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	w.Must(r.Serve(w.Soon()))
	testenv.WantError(t, rig.ErrOf(w.Endpoint().Dial(w.Ctx)), handoff.ErrNotRunning, rig.To)
	w.Must(r.Close())
	w.Must(r.Close())
	nothing := func(*receiver.Tx) error { return nil }
	for _, err := range []error{r.Update(w.Ctx, nothing), r.View(w.Ctx, nothing), rig.ErrOf(receiver.Apply(w.Ctx, r, rig.Write, "", "a"))} {
		testenv.WantError(t, err, handoff.ErrClosed, "")
	}
}

func TestApplyGoesThroughTheLedger(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	for _, c := range []struct {
		id   handoff.ID
		want uint64
	}{{"a", 1}, {"a", 1}, {"", 2}, {"", 3}} {
		if got, err := receiver.Apply(w.Ctx, r, rig.Write, c.id, "line"); got != c.want || err != nil {
			t.Fatalf("ID %q gave %d, %v; want %d", c.id, got, err, c.want)
		}
	}
	apply := func(id handoff.ID, line string) error {
		return rig.ErrOf(receiver.Apply(w.Ctx, r, rig.Write, id, line))
	}
	testenv.WantError(t, apply("a", "other"), handoff.ErrMismatch, `"a"`)
	testenv.WantError(t, apply("", "retry later"), handoff.ErrPending, "retry later")
	w.WantRejection(apply("", "reject"), rig.Refusal)
	w.WantRejection(rig.ErrOf(receiver.Apply(w.Ctx, r, boltWrite, "", "bolt")), handoff.CodeUnknownKind)
	handleBoltLines(r)
	w.Must(rig.ErrOf(receiver.Apply(w.Ctx, r, boltWrite, "", "bolt")))
	if apply("", "\xff") == nil || apply("\xff", "a") == nil {
		t.Fatal("invalid UTF-8 was taken")
	}
	w.WantJournal(r, "line", "line", "line", "bolt")
}

func TestAnUnknownFieldIsRefusedUnlessTheKindIsLenient(t *testing.T) {
	type older struct{ N int }
	type newer struct {
		N    int
		Unit string `cbor:"unit"`
	}
	w := rig.New(t)
	r := w.Receiver()
	echo := func(_ *receiver.Tx, p older) (newer, error) { return newer{p.N, "piece"}, nil }
	receiver.Handle(r, handoff.NewKind[older, newer]("strict"), echo)
	receiver.Handle(r, handoff.NewKind[older, newer]("lenient").Lenient(), echo)
	_, err := receiver.Apply(w.Ctx, r, handoff.NewKind[newer, older]("strict"), "", newer{3, "box"})
	if message := w.WantRejection(err, handoff.CodeBadPayload).Message; !strings.Contains(message, "unit") {
		t.Errorf("%q does not name the field", message)
	}
	if got, err := receiver.Apply(w.Ctx, r, handoff.NewKind[newer, older]("lenient"), "", newer{3, "box"}); got.N != 3 || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAHandlerSeesItsCall(t *testing.T) {
	w := rig.New(t)
	r, calls := w.Receiver(), make(chan receiver.Call, 2)
	kind := handoff.NewKind[string, int]("who")
	receiver.Handle(r, kind, func(tx *receiver.Tx, _ string) (int, error) {
		calls <- tx.Call()
		return 0, nil
	})
	w.Drop(rig.Hello(1, 0), ofKind(kind, "dropped", "", 1, 0))
	w.Serve(r)
	if got := rig.Receive(w, calls); got != (receiver.Call{ID: "dropped", From: rig.From}) {
		t.Errorf("from a file: %+v", got)
	}
	w.Connect(rig.Hello(0, 0)).Ask(ofKind(kind, "sent", "", 0, 0), "accepted")
	if got := rig.Receive(w, calls); got.ID != "sent" || got.From != rig.From || got.PID != os.Getpid() && got.PID != 0 {
		t.Errorf("from a socket: %+v", got)
	}
}

func TestFailuresAndSlowHandlersAreLoggedWithoutPayloads(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	var log bytes.Buffer
	r := w.Receiver(func(c *receiver.Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	kind := handoff.NewKind[string, int]("sluggish")
	receiver.Handle(r, kind, func(*receiver.Tx, string) (int, error) {
		time.Sleep(300 * time.Millisecond)
		panic("out of ideas")
	})
	testenv.WantError(t, rig.ErrOf(receiver.Apply(w.Ctx, r, kind, "the-id", "secret")), handoff.ErrPending, "out of ideas")
	w.Must(r.Close())
	for text, want := range map[string]bool{"slow": true, "out of ideas": true, "the-id": true, "receiver_test.go": true, "secret": false} {
		if strings.Contains(log.String(), text) != want {
			t.Errorf("the log should hold %q: %v\n%s", text, want, &log)
		}
	}
}

func TestAfterCommitRunsInOrderWithNoLockHeld(t *testing.T) {
	w := rig.New(t)
	r, gate := w.Receiver(), w.Gate()
	var got, want []int
	for i := range 20 { // all return while the first callback waits
		want = append(want, i)
		w.Must(r.Update(w.Ctx, func(tx *receiver.Tx) error {
			tx.AfterCommit(gate.Pass)
			tx.AfterCommit(func() { panic("the next one still runs") })
			tx.AfterCommit(func() {
				if err := r.Update(w.Ctx, func(*receiver.Tx) error { got = append(got, i); return nil }); err != nil {
					t.Error(err)
				}
			})
			return nil
		}))
	}
	gate.Open()
	w.Must(r.Close())
	if !slices.Equal(got, want) {
		t.Fatalf("got %v", got)
	}
}

func TestNestedCallsDoNotHang(t *testing.T) {
	w := rig.New(t)
	db := w.DB()
	r, s := w.Receiver(inDB(db)), w.Sender(func(c *sender.Config) { c.DB = db })
	op := w.Enqueue(s, "waits")
	write := func(tx *receiver.Tx) error { return rig.ErrOf(rig.WriteLine(tx, "nested")) }
	calls := map[string]func(context.Context) error{
		"Update":  func(ctx context.Context) error { return r.Update(ctx, write) },
		"Apply":   func(ctx context.Context) error { return rig.ErrOf(receiver.Apply(ctx, r, rig.Write, "", "nested")) },
		"Enqueue": func(ctx context.Context) error { return rig.ErrOf(sender.Enqueue(ctx, s, rig.Write, "nested")) },
		"Wait":    func(ctx context.Context) error { return rig.ErrOf(op.Wait(ctx)) },
		"Flush":   s.Flush,
		"Cancel":  func(ctx context.Context) error { return s.Cancel(ctx, op.ID()) },
		"Dismiss": func(ctx context.Context) error { return s.Dismiss(ctx, op.ID()) },
	}
	try := func(inside context.Context) (int, error) {
		for name, call := range calls {
			if err := call(inside); !errors.Is(err, handoff.ErrNested) {
				t.Errorf("%s with the transaction's context: %v", name, err)
			}
			if err := call(w.Soon()); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s with its own context: %v", name, err)
			}
		}
		if a, b := r.Close(), s.Close(); !errors.Is(a, handoff.ErrNested) || !errors.Is(b, handoff.ErrNested) {
			t.Errorf("Close gave %v and %v", a, b)
		}
		return 0, nil
	}
	shared, alone := handoff.NewKind[int, int]("shared"), handoff.NewKind[int, int]("alone")
	receiver.Handle(r, shared, func(tx *receiver.Tx, _ int) (int, error) { return try(tx.Context()) })
	receiver.HandleBolt(r, alone, func(ctx context.Context, _ *bbolt.Tx, _ receiver.Call, _ int) (int, error) { return try(ctx) })
	w.Must(rig.ErrOf(receiver.Apply(w.Ctx, r, shared, "", 0)))
	w.Must(rig.ErrOf(receiver.Apply(w.Ctx, r, alone, "", 0)))
	w.Serve(r)
	w.Must(s.Flush(w.Ctx))
	w.WantJournal(r, "waits")
}

func TestCloseFromInside(t *testing.T) {
	w := rig.New(t)
	r, closed := w.Receiver(), make(chan error, 1)
	quit := handoff.NewKind[string, int]("quit")
	receiver.HandleExternal(r, printPage, func(context.Context, receiver.Call, string) (int, error) {
		closed <- r.Close()
		return 0, nil
	})
	receiver.Handle(r, quit, func(tx *receiver.Tx, _ string) (int, error) {
		tx.AfterCommit(func() { closed <- r.Close() })
		return 0, nil
	})
	w.Serve(r)
	inView := rig.Go(func() error { return r.View(w.Ctx, func(*receiver.Tx) error { return r.Close() }) })
	testenv.WantError(t, rig.Receive(w, inView), handoff.ErrNested, "")
	w.Connect(rig.Hello(0, 0)).Ask(ofKind(printPage, "a", "", 0, 0), "accepted")
	testenv.WantError(t, rig.Receive(w, closed), handoff.ErrNested, "")
	w.Connect(rig.Hello(0, 0)).Send(ofKind(quit, "b", "", 0, 0))
	w.Must(rig.Receive(w, closed))
	w.Receiver()
}

func TestNoGoroutineOutlivesClose(t *testing.T) {
	w := rig.New(t)
	w.Drop(rig.Hello(1, 0), rig.Op("waits", "retry", 1, 0))
	p := startPrinter(w)
	w.Dial()                   // says nothing
	w.Connect(rig.Hello(0, 0)) // is idle
	w.Must(rig.ErrOf(w.Connect(rig.Hello(0, 0)).Write([]byte{0, 0, 1, 0, 0xa0})))
	deaf := w.Connect(rig.Hello(0, 0))
	var flood []wire.Message
	for i := range 1000 {
		flood = append(flood, rig.Op(fmt.Sprint(i), "reject "+strings.Repeat("x", 4000), 0, 0))
	}
	flooded := rig.Go(func() error { return wire.Write(deaf, flood...) })
	deaf.Want("rejected refused")
	p.call(w.Connect(rig.Hello(0, 0)), ofKind(printPage, "a", "a", 0, 0), 1)
	w.Must(p.Close())
	_ = rig.Receive(w, flooded)
	rig.WantNoGoroutines(t)
}
