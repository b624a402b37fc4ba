package sender_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

func inDB(db *bbolt.DB) func(*sender.Config) {
	return func(c *sender.Config) { c.DB = db }
}

// wantListed checks the payloads of a listing.
func wantListed(w *rig.World, entries iter.Seq2[sender.Entry, error], want ...string) {
	w.T.Helper()
	var got []string
	for entry, err := range entries {
		var line string
		w.Must(errors.Join(err, entry.DecodePayload(&line)))
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		w.T.Fatalf("the list holds %.40q; want %.40q", got, want)
	}
}

func numberedLines(count, padding int) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprint(i, strings.Repeat(" ", padding)))
	}
	return lines
}

func TestTheSameIDAndContentIsTheSameOperation(t *testing.T) {
	w := rig.New(t)
	s, id := w.Sender(), sender.WithID("a")
	check := func(s *sender.Sender) *sender.Op[uint64] {
		for _, err := range []error{
			rig.ErrOf(sender.Enqueue(w.Ctx, s, rig.Write, "other", id)),
			rig.ErrOf(sender.Enqueue(w.Ctx, s, handoff.NewKind[string, int]("other"), "a", id)),
			rig.ErrOf(sender.Enqueue(w.Ctx, s, rig.Write, "a", id, sender.OnResource("r"))),
		} {
			testenv.WantError(t, err, handoff.ErrMismatch, `"a"`)
		}
		return w.Enqueue(s, "a", id)
	}
	first := w.Enqueue(s, "a", id)
	again := check(s)
	wantListed(w, s.Pending(), "a")
	r := w.Start()
	w.WantLine(first, 1)
	w.WantLine(again, 1)
	w.Must(errors.Join(s.Close(), r.Close()))
	w.WantLine(check(w.Sender()), 1) // with no receiver to ask
}

func TestEnqueueAllIsAllOrNothing(t *testing.T) {
	w := rig.New(t)
	s := w.Sender()
	all := func(lines []string, ids ...handoff.ID) ([]*sender.Op[uint64], error) {
		return sender.EnqueueAll(w.Ctx, s, rig.Write, lines, sender.WithIDs(ids))
	}
	w.Enqueue(s, "m", sender.WithID("m"))
	testenv.WantError(t, rig.ErrOf(all([]string{"a", "other"}, "a", "m")), handoff.ErrMismatch, `"m"`)
	testenv.WantError(t, rig.ErrOf(all([]string{"a", "other"}, "a", "a")), handoff.ErrMismatch, `"a"`)
	if _, err := all([]string{"a", "\xff"}, "a", "b"); err == nil || !strings.Contains(err.Error(), "index 1") {
		t.Fatalf("got %v", err)
	}
	w.Must(rig.ErrOf(all(nil)))
	wantListed(w, s.Pending(), "m")

	ops, err := all([]string{"z", "m", "a", "z"}, "z", "m", "a", "z")
	w.Must(err)
	r := w.Start()
	for i, n := range []uint64{2, 1, 3, 2} {
		w.WantLine(ops[i], n)
	}
	w.WantJournal(r, "m", "z", "a")
}

func TestEnqueueAllIsOneCommit(t *testing.T) {
	w := rig.New(t)
	db := w.DB()
	fake := w.Fake()
	s := w.Sender(inDB(db))
	fake.Accept()
	w.Eventually("the sender is connected", func() bool { return s.Status().Connected })
	before := w.Commits(db)
	w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, rig.Write, numberedLines(5000, 0))))
	if n := w.Commits(db) - before; n != 1 {
		t.Fatalf("there were %d commits", n)
	}
}

func TestWhatCannotBeSentIsNotEnqueued(t *testing.T) {
	w := rig.New(t)
	s := w.Sender()
	try := func(line string, options ...sender.Option) error {
		return rig.ErrOf(sender.Enqueue(w.Ctx, s, rig.Write, line, options...))
	}
	cancelled, cancel := context.WithCancel(w.Ctx)
	cancel()
	for mention, err := range map[string]error{
		"UTF-8":                 try("\xff"),
		"limit":                 try(strings.Repeat("x", wire.MaxPayload)),
		"id is 0":               try("a", sender.WithID("")),
		"id is 256":             try("a", sender.WithID(handoff.ID(strings.Repeat("x", 256)))),
		"resource is 0":         try("a", sender.OnResource("")),
		"2^53":                  try("a", sender.IfVersion("r", 1<<53)),
		"not several":           try("a", sender.IfVersion("r", 1), sender.OnResource("r")),
		"2 IDs":                 try("a", sender.WithIDs([]handoff.ID{"a", "b"})),
		"WithIDs":               rig.ErrOf(sender.EnqueueAll(w.Ctx, s, rig.Write, []string{"a", "b"}, sender.WithID("a"))),
		"kind is 0":             rig.ErrOf(sender.Enqueue(w.Ctx, s, handoff.Kind[int, int]{}, 1)),
		"func":                  rig.ErrOf(sender.Enqueue(w.Ctx, s, handoff.NewKind[func(), int]("k"), func() {})),
		cancelled.Err().Error(): rig.ErrOf(sender.Enqueue(cancelled, s, rig.Write, "a")),
	} {
		if err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %.200v; want an error that mentions %q", err, mention)
		}
	}
	wantListed(w, s.Pending())
}

func TestAContextsErrorMeansThatNothingWasEnqueued(t *testing.T) {
	w := rig.New(t)
	s := w.Sender()
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for i := range 50 {
				id := handoff.ID(fmt.Sprint(caller, "-", i))
				ctx, cancel := context.WithTimeout(w.Ctx, time.Duration(i*i)*time.Microsecond)
				_, err := sender.Enqueue(ctx, s, rig.Write, "a", sender.WithID(id))
				cancel()
				w.Enqueue(s, "the commits in hand are over after this one")
				if _, found := s.Get(id); (err == nil) != (found == nil) {
					t.Errorf("Enqueue gave %v, and then Get gave %v", err, found)
				}
			}
		})
	}
	callers.Wait()
}

// S6
func TestEnqueueTxFollowsTheAppsTransaction(t *testing.T) {
	w := rig.New(t)
	db, r := w.DB(), w.Start()
	s := w.Sender(inDB(db))
	w.WantLine(w.Enqueue(s, "first"), 1)
	for _, failure := range []error{errors.New("roll back"), nil} {
		var id handoff.ID
		_ = db.Update(func(tx *bbolt.Tx) (err error) {
			w.Must(rig.ErrOf(sender.EnqueueTx(tx, s, rig.Write, fmt.Sprint("a ", failure))))
			id, err = sender.EnqueueTx(tx, s, rig.Write, fmt.Sprint("b ", failure))
			w.Must(err)
			<-w.Soon().Done() // time enough to send too early
			w.WantJournal(r, "first")
			return failure
		})
		if _, err := s.Get(id); errors.Is(err, handoff.ErrNotFound) != (failure != nil) {
			t.Fatalf("after %v, Get gave %v", failure, err)
		}
	}
	w.AwaitJournal(r, "first", "a <nil>", "b <nil>")

	enqueue := func(tx *bbolt.Tx) error { return rig.ErrOf(sender.EnqueueTx(tx, s, rig.Write, "astray")) }
	if db.View(enqueue) == nil || w.DB().Update(enqueue) == nil || enqueue(nil) == nil {
		t.Fatal("EnqueueTx took a transaction that it cannot write to")
	}
	w.Must(s.Close())
	testenv.WantError(t, db.Update(enqueue), handoff.ErrClosed, "")
}

func TestManyCallersOfBothKindsKeepTheirOrder(t *testing.T) {
	w := rig.New(t)
	db, r := w.DB(), w.Start()
	s := w.Sender(inDB(db))
	const callers, each = 8, 60
	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() {
			for i := range each {
				line := fmt.Sprint(caller, " ", i)
				var err error
				if (caller+i)%3 == 0 {
					err = db.Update(func(tx *bbolt.Tx) error { return rig.ErrOf(sender.EnqueueTx(tx, s, rig.Write, line)) })
				} else {
					_, err = sender.Enqueue(w.Ctx, s, rig.Write, line)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	w.Must(s.Flush(w.Ctx))
	var next [callers]int
	journal := w.Journal(r)
	for _, line := range journal {
		caller := int(line[0] - '0')
		if line != fmt.Sprint(caller, " ", next[caller]) {
			t.Fatalf("%q came in place of number %d", line, next[caller])
		}
		next[caller]++
	}
	if status := s.Status(); len(journal) != callers*each || status.Pending != 0 {
		t.Fatalf("%d arrived, and the status is %+v", len(journal), status)
	}
}

func TestAFullOutboxRefusesAndEvictsNothing(t *testing.T) {
	for name, limit := range map[string]func(*sender.Config){
		"count": func(c *sender.Config) { c.MaxPending = 3 },
		"bytes": func(c *sender.Config) { c.MaxPendingBytes = 6 },
	} {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t)
			s := w.Sender(limit)
			w.Enqueue(s, "a", sender.WithID("a"))
			w.Enqueue(s, "b")
			testenv.WantError(t, rig.ErrOf(sender.EnqueueAll(w.Ctx, s, rig.Write, []string{"x", "y"})), handoff.ErrOutboxFull, rig.To)
			w.Enqueue(s, "c")
			w.Must(s.Close())
			s = w.Sender(limit)
			testenv.WantError(t, rig.ErrOf(sender.Enqueue(w.Ctx, s, rig.Write, "x")), handoff.ErrOutboxFull, rig.To)
			w.Enqueue(s, "a", sender.WithID("a")) // a repeat needs no room
			wantListed(w, s.Pending(), "a", "b", "c")
			w.Start()
			w.Must(s.Flush(w.Ctx))
			for round := range uint64(5) { // an answer makes room at once
				ops, err := sender.EnqueueAll(w.Ctx, s, rig.Write, []string{"d", "e", "f"})
				w.Must(err)
				w.WantLine(ops[2], 6+3*round)
			}
		})
	}
}

func TestPreconditionsAndDeadlines(t *testing.T) {
	w := rig.New(t)
	s := w.Sender()
	late := w.Enqueue(s, "late", sender.WithDeadline(w.Clock.Now().Add(time.Minute)))
	ancient := w.Enqueue(s, "ancient", sender.WithDeadline(time.Unix(-5, 0)))
	w.Enqueue(s, "timely", sender.WithDeadline(w.Clock.Now().Add(time.Hour)))
	first := w.Enqueue(s, "first", sender.IfVersion("doc", 0), sender.WithDeadline(time.Time{}))
	second := w.Enqueue(s, "second", sender.IfVersion("doc", 0))
	w.Clock.Advance(2 * time.Minute)
	r := w.Start()
	w.WantRejection(rig.ErrOf(late.Wait(w.Ctx)), handoff.CodeDeadlinePassed)
	w.WantRejection(rig.ErrOf(ancient.Wait(w.Ctx)), handoff.CodeDeadlinePassed)
	current := w.WantRejection(rig.ErrOf(second.Wait(w.Ctx)), handoff.CodePreconditionFailed).Version
	if entry, err := s.Get(first.ID()); err != nil || entry.Version != current || current == 0 {
		t.Fatalf("the winner has %+v, %v, and the loser was told %d", entry, err, current)
	}
	w.WantLine(w.Enqueue(s, "third", sender.IfVersion("doc", current)), 3)
	w.WantJournal(r, "timely", "first", "third")
}

// S6
func TestWhatDoesNotFitOnTheDiskIsNotSent(t *testing.T) {
	w := rig.New(t)
	r, s := w.Start(), w.Sender(inDB(w.LimitedDB(1<<20)))
	w.WantLine(w.Enqueue(s, "a"), 1)
	testenv.WantError(t, rig.ErrOf(sender.Enqueue(w.Ctx, s, rig.Write, strings.Repeat("x", 2<<20))), handoff.ErrDiskFull, "app.db")
	w.WantLine(w.Enqueue(s, "b"), 2)
	w.Must(s.Flush(w.Ctx))
	w.WantJournal(r, "a", "b")
}
