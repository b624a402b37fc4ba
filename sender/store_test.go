package sender_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

func TestNeitherSideAcknowledgesIntoAFileThatIsGone(t *testing.T) {
	w := rig.New(t)
	db := w.DB()
	r, s := w.Receiver(), w.Sender(inDB(db))
	served := rig.Go(func() error { return r.Serve(w.Ctx) })
	w.WantLine(w.Enqueue(s, "a"), 1)
	w.Must(s.Flush(w.Ctx))
	err := os.Remove(w.InboxPath())
	if runtime.GOOS == "windows" {
		if err == nil {
			t.Fatal("Windows deleted an open store, which the library relies on it to refuse")
		}
		return
	}
	op := w.Enqueue(s, "b")
	testenv.WantError(t, rig.Receive(w, served), handoff.ErrStopped, "deleted")
	testenv.WantError(t, rig.ErrOf(op.Wait(w.Soon())), handoff.ErrPending, "")
	w.Must(r.Close())
	w.Start()
	w.WantLine(op, 1)

	w.Must(s.Flush(w.Ctx))
	w.Must(os.Remove(db.Path()))
	err = db.Update(func(tx *bbolt.Tx) error { return rig.ErrOf(sender.EnqueueTx(tx, s, rig.Write, "c")) })
	testenv.WantError(t, err, handoff.ErrStopped, "deleted")
	if err := s.Close(); !errors.Is(err, handoff.ErrStopped) || strings.Contains(err.Error(), "stays in the outbox") {
		t.Fatalf("Close gave %v", err)
	}
}

// A commit that grows the file waits for the app's read transaction, which here waits for the call.
func TestCallsEndWithTheirContextsBehindTheAppsReadTransaction(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	db := w.DB()
	r, s := w.Start(), w.Sender(inDB(db))
	finished, large := w.Enqueue(s, "a"), strings.Repeat("x", 1<<20)
	w.Must(s.Flush(w.Ctx))
	var uncertain *handoff.UncertainError
	w.Must(db.View(func(*bbolt.Tx) error {
		// A context that ends before the transaction has begun gives a plain error.
		w.Eventually("an Enqueue is stuck", func() bool {
			_, err := sender.Enqueue(w.Soon(), s, rig.Write, large)
			testenv.WantError(t, err, context.DeadlineExceeded, "")
			return errors.As(err, &uncertain)
		})
		if _, err := sender.Enqueue(w.Soon(), s, rig.Write, "never"); errors.As(err, new(*handoff.UncertainError)) {
			t.Errorf("a call that never began gave %v", err)
		}
		testenv.WantError(t, rig.ErrOf(finished.Wait(w.Soon())), context.DeadlineExceeded, "")
		testenv.WantError(t, s.Cancel(w.Soon(), finished.ID()), context.DeadlineExceeded, "")
		second := w.ReceiverConfig()
		second.Name, second.DB = "second", db
		testenv.WantError(t, rig.ErrOf(receiver.Open(w.Soon(), second)), context.DeadlineExceeded, "")
		return nil
	}))
	w.WantLine(w.Enqueue(s, large, sender.WithID(uncertain.ID)), 2)
	w.WantJournal(r, "a", large)
}

func TestACancelThatWasStuckTakesEffectOnceItIsCommitted(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	db := w.DB()
	s := w.Sender(inDB(db))
	op := w.Enqueue(s, "a")
	w.Eventually("it is dropped", func() bool { return len(w.Drops()) == 1 })
	uncancelled := w.Drops()[0]
	// Both calls wait behind the app's write, so they share a commit, which the large one has grow the file.
	writer, err := db.Begin(true)
	w.Must(err)
	reader, err := db.Begin(false)
	w.Must(err)
	ctx, cancel := context.WithTimeout(w.Ctx, time.Second)
	defer cancel()
	cancelled := rig.Go(func() error { return s.Cancel(ctx, op.ID()) })
	<-w.Soon().Done()
	enqueued := rig.Go(func() error { return rig.ErrOf(sender.Enqueue(w.Ctx, s, rig.Write, strings.Repeat("x", 1<<20))) })
	<-w.Soon().Done()
	w.Must(writer.Rollback())
	err = rig.Receive(w, cancelled)
	w.Must(errors.Join(reader.Rollback(), rig.Receive(w, enqueued)))
	if !errors.As(err, new(*handoff.UncertainError)) {
		t.Skipf("the two calls did not share a commit: %v", err)
	}
	w.Eventually("the drop file is replaced", func() bool { return !w.Endpoint().HasDrop(uncancelled) })
	w.Start()
	w.WantRejection(rig.ErrOf(op.Wait(w.Ctx)), handoff.CodeCancelled)
}

func TestCancelEndsWithItsContextBehindAStuckDrop(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	s := w.Sender()
	op := w.Enqueue(s, "a")
	w.Eventually("it is dropped", func() bool { return len(w.Drops()) == 1 })

	unlock := sync.OnceFunc(s.LockDropFiles())
	defer unlock()
	ctx, giveUp := context.WithCancel(w.Ctx)
	cancelled := rig.Go(func() error { return s.Cancel(ctx, op.ID()) })
	w.Eventually("the request is recorded", func() bool {
		entry, err := s.Get(op.ID())
		return err == nil && entry.Cancelled
	})
	giveUp()
	testenv.WantError(t, rig.Receive(w, cancelled), context.Canceled, "cancel it again")

	unlock()
	w.Must(s.Cancel(w.Ctx, op.ID()))
	w.Start()
	w.WantRejection(rig.ErrOf(op.Wait(w.Ctx)), handoff.CodeCancelled)
}

// S6: an app's commit that does not report success may have failed its last sync.
func TestAnUnconfirmedCommitIsSyncedAgainBeforeItsOperationIsSent(t *testing.T) {
	w := rig.New(t)
	db := w.DB()
	r, kind, commitsWhenSent := w.Receiver(), handoff.NewKind[string, int]("count"), make(chan int, 1)
	receiver.Handle(r, kind, func(*receiver.Tx, string) (int, error) {
		commitsWhenSent <- w.Commits(db)
		return 0, nil
	})
	w.Serve(r)
	s := w.Sender(inDB(db))
	w.Eventually("it is connected", func() bool { return s.Status().Connected })
	before := w.Commits(db)
	w.Must(rig.Receive(w, rig.Go(func() error {
		defer func() { _ = recover() }()
		return db.Update(func(tx *bbolt.Tx) error {
			tx.OnCommit(func() { panic("the sender is not told") })
			return rig.ErrOf(sender.EnqueueTx(tx, s, kind, ""))
		})
	})))
	if commits := rig.Receive(w, commitsWhenSent) - before; commits != 2 {
		t.Fatalf("it was sent after %d commits; want the app's and one more", commits)
	}
}
