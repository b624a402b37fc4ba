package sender_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

func TestOpenNamesWhatIsWrong(t *testing.T) {
	w := rig.New(t)
	w.Must(w.Receiver().Close())
	for mention, edit := range map[string]func(*sender.Config){
		"Config.Name":        func(c *sender.Config) { c.Name = "" },
		"Config.To":          func(c *sender.Config) { c.To = "../up" },
		"negative":           func(c *sender.Config) { c.MaxPending = -1 },
		"retention":          func(c *sender.Config) { c.Retention = time.Minute },
		"another app's file": func(c *sender.Config) { c.Path = w.InboxPath() },
	} {
		config := w.SenderConfig()
		edit(&config)
		if _, err := sender.Open(w.Ctx, config); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v; want an error that mentions %s", err, mention)
		}
	}
	rig.WantNoGoroutines(t)
}

// S14
func TestOpenWaitsForAnOutboxThatIsHeld(t *testing.T) {
	w := rig.New(t)
	first := w.Sender()
	w.Enqueue(first, "a")
	testenv.WantError(t, rig.ErrOf(sender.Open(w.Soon(), w.SenderConfig())), handoff.ErrInUse, "outbox-"+rig.To)
	closed := rig.Go(func() error {
		<-w.Soon().Done()
		return first.Close()
	})
	wantListed(w, w.Sender().Pending(), "a")
	w.Must(rig.Receive(w, closed))

	shared := w.SenderConfig()
	shared.DB = w.DB()
	w.Sender(inDB(shared.DB))
	testenv.WantError(t, rig.ErrOf(sender.Open(w.Soon(), shared)), handoff.ErrInUse, "app.db")
	w.Sender(inDB(shared.DB), func(c *sender.Config) { c.To = "another.receiver" })
}

func TestCloseEndsWaitsAndLaterCalls(t *testing.T) {
	w := rig.New(t)
	s := w.Sender()
	op := w.Enqueue(s, "a")
	waiting := rig.Go(func() error { return rig.ErrOf(op.Wait(w.Ctx)) })
	<-w.Soon().Done()
	other := rig.Go(s.Close)
	w.Must(errors.Join(s.Close(), rig.Receive(w, other)))
	for _, err := range []error{rig.Receive(w, waiting), rig.ErrOf(op.Wait(w.Ctx)), s.Flush(w.Ctx)} {
		testenv.WantError(t, err, handoff.ErrPending, "closed")
	}
	for _, err := range []error{rig.ErrOf(sender.Enqueue(w.Ctx, s, rig.Write, "b")), rig.ErrOf(s.Get(op.ID())), s.Cancel(w.Ctx, op.ID()), s.Dismiss(w.Ctx, op.ID())} {
		testenv.WantError(t, err, handoff.ErrClosed, "")
	}
}

// D1
func TestWhateverIsEnqueuedDuringCloseArrives(t *testing.T) {
	w := rig.New(t)
	var want []string
	for range 10 {
		s, started := w.Sender(), make(chan struct{})
		enqueued := rig.Go(func() error {
			for i, line := range numberedLines(1000, 0) {
				if _, err := sender.Enqueue(w.Ctx, s, rig.Write, line); err != nil {
					return err
				}
				want = append(want, line)
				if i == 0 {
					close(started)
				}
			}
			return handoff.ErrClosed
		})
		rig.Receive(w, started)
		w.Must(s.Close())
		testenv.WantError(t, rig.Receive(w, enqueued), handoff.ErrClosed, "")
	}
	w.AwaitJournal(w.Start(), want...)
}

func TestNoGoroutineOutlivesClose(t *testing.T) {
	for name, receiverIs := range map[string]func(*rig.World){
		"closed":      func(*rig.World) {},
		"not serving": func(w *rig.World) { w.Fake() },
		"deaf":        func(w *rig.World) { w.Fake().Accept() },
		"putting off": func(w *rig.World) {
			p := w.Fake().Accept()
			p.Send(&wire.Result{ID: rig.Next[*wire.Op](p).ID, Status: wire.Retry, Wait: 60_000})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t)
			s := w.Sender(func(c *sender.Config) { c.OnStatus = func(sender.Status) {} })
			w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, rig.Write, numberedLines(4, 1<<20))))
			receiverIs(w)
			w.Must(s.Close())
			rig.WantNoGoroutines(t)
		})
	}
}
