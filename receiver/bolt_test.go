package receiver_test

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

var boltWrite = handoff.NewKind[string, uint64]("bolt.write")

func inDB(db *bbolt.DB) func(*receiver.Config) {
	return func(c *receiver.Config) { c.DB = db }
}

// handleBoltLines writes to the rig's journal in the way of plain bbolt code.
func handleBoltLines(r *receiver.Receiver) {
	receiver.HandleBolt(r, boltWrite, func(_ context.Context, tx *bbolt.Tx, _ receiver.Call, line string) (uint64, error) {
		journal, err := tx.CreateBucketIfNotExists([]byte("journal"))
		if err != nil {
			return 0, err
		}
		n, _ := journal.NextSequence()
		err = journal.Put(binary.BigEndian.AppendUint64(nil, n), []byte(line))
		switch line {
		case "reject":
			err = handoff.Reject(rig.Refusal, line)
		case "retry":
			err = handoff.Retry(0, nil)
		case "commit":
			err = tx.Commit() // bbolt panics
		case "no bucket":
			err = tx.Bucket([]byte("missing")).Put([]byte("k"), nil)
		}
		return n, err
	})
}

// R8 to R10, R14
func TestBoltHandlersKeepTheirPlaceAndRollBackAlone(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	handleBoltLines(r)
	w.Serve(r)
	p := w.Connect(rig.Hello(1, 0))
	p.Send(rig.Op("a", "a", 1, 0), ofKind(boltWrite, "b", "b", 2, 1), ofKind(boltWrite, "c", "reject", 3, 2), rig.Op("d", "d", 4, 3),
		ofKind(boltWrite, "b", "b", 2, 1), ofKind(boltWrite, "e", "retry", 5, 4), ofKind(boltWrite, "f", "f", 6, 5),
		ofKind(boltWrite, "g", "commit", 0, 0), ofKind(boltWrite, "h", "no bucket", 0, 0), &wire.Lookup{ID: "c"}, ofKind(boltWrite, "i", "i", 0, 0))
	for _, want := range []string{
		"accepted", "accepted", "rejected refused", "accepted", "accepted replayed", "retry", "blocked",
		"retry", "retry", "rejected refused replayed", "accepted",
	} {
		p.Want(want)
	}
	w.WantJournal(r, "a", "b", "d", "i")
}

func TestAFollowUpIsEnqueuedWithTheEffect(t *testing.T) {
	w := rig.New(t)
	db := w.DB()
	r := w.Receiver(inDB(db))
	s := w.Sender(func(c *sender.Config) { c.DB = db })
	forward := handoff.NewKind[string, handoff.ID]("forward")
	receiver.HandleBolt(r, forward, func(_ context.Context, tx *bbolt.Tx, call receiver.Call, line string) (handoff.ID, error) {
		id, err := sender.EnqueueTx(tx, s, rig.Write, "after "+line, sender.WithID("after-"+call.ID))
		if line == "reject" {
			err = handoff.Reject(rig.Refusal, "")
		}
		return id, err
	})
	w.Serve(r)
	p := w.Connect(rig.Hello(0, 0))
	p.Ask(ofKind(forward, "a", "a", 0, 0), "accepted")
	p.Ask(ofKind(forward, "b", "reject", 0, 0), "rejected refused")
	p.Ask(ofKind(forward, "a", "a", 0, 0), "accepted replayed")
	p.Ask(ofKind(forward, "c", "c", 0, 0), "accepted")
	w.Must(s.Flush(w.Ctx))
	w.WantJournal(r, "after a", "after c")
	testenv.WantError(t, rig.ErrOf(s.Get("after-b")), handoff.ErrNotFound, "after-b")
}

func TestTheAppsOwnDatabase(t *testing.T) {
	w := rig.New(t)
	db := w.DB()
	r := w.Receiver(inDB(db))
	w.Must(rig.ErrOf(receiver.Apply(w.Ctx, r, rig.Write, "a", "a")))
	var kept uint64
	for _, failure := range []error{nil, errors.New("roll back")} {
		_ = db.Update(func(tx *bbolt.Tx) error {
			version, err := r.BumpBolt(tx, "doc")
			w.Must(err)
			if failure == nil {
				kept = version
			}
			return failure
		})
	}
	w.Must(r.View(w.Ctx, func(tx *receiver.Tx) error {
		if got := tx.Version("doc"); got != kept || got == 0 {
			t.Errorf("the version is %d; want %d", got, kept)
		}
		return nil
	}))
	w.Must(r.Close())
	w.Must(db.View(func(tx *bbolt.Tx) error {
		if _, line := tx.Bucket([]byte("journal")).Cursor().First(); string(line) != "a" {
			t.Errorf("plain bbolt code reads %q", line)
		}
		return nil
	}))
	if _, err := os.Stat(w.InboxPath()); err == nil {
		t.Fatal("the default file was made as well")
	}
}

// R9, R11
func TestACommitThatDoesNotFitIsARetryAndLeavesNothing(t *testing.T) {
	w := rig.New(t)
	r, committed := w.Receiver(inDB(w.LimitedDB(1<<20))), make(chan int, 8)
	handleBoltLines(r)
	kind := handoff.NewKind[string, uint64]("noted")
	receiver.Handle(r, kind, func(tx *receiver.Tx, line string) (uint64, error) {
		tx.AfterCommit(func() { committed <- len(line) })
		return rig.WriteLine(tx, line)
	})
	w.Serve(r)
	p, large := w.Connect(rig.Hello(1, 0)), strings.Repeat("x", 2<<20)
	for range 2 { // four times in all, which is more than a failure is allowed
		p.Ask(ofKind(kind, "a", large, 1, 0), "retry")
		p.Ask(ofKind(boltWrite, "a", large, 1, 0), "retry")
	}
	p.Ask(rig.Op("b", "b", 2, 1), "blocked")
	p.Ask(ofKind(kind, "a", "a", 1, 0), "accepted")
	w.WantJournal(r, "a")
	if size := rig.Receive(w, committed); size != 1 {
		t.Fatal("AfterCommit ran for a commit that failed")
	}
}
