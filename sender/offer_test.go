package sender_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/sender"
)

// A diary is an app that writes down what its callbacks are told, and then
// fails if the note is the one that it has been given.
type diary struct {
	w        *rig.World
	db       *bbolt.DB
	failOn   atomic.Value
	failures atomic.Int32
}

func newDiary(w *rig.World) *diary { return &diary{w: w, db: w.DB()} }

func (d *diary) config(c *sender.Config) {
	c.DB = d.db
	c.OnLost = func(tx *sender.Tx) error { return d.write(tx, "lost") }
	c.OnResult = func(tx *sender.Tx, entry sender.Entry) error {
		var line string
		if err := entry.DecodePayload(&line); err != nil {
			return err
		}
		return d.write(tx, fmt.Sprint(line, ":", entry.Err == nil))
	}
}

func (d *diary) write(tx *sender.Tx, note string) error {
	notes, err := tx.CreateBucketIfNotExists([]byte("diary"))
	if err != nil {
		return err
	}
	n, _ := notes.NextSequence()
	if err := notes.Put(binary.BigEndian.AppendUint64(nil, n), []byte(note)); err != nil || d.failOn.Load() != note {
		return err
	}
	if d.failures.Add(1)%2 == 0 {
		panic("the diary is torn")
	}
	return errors.New("the pen is dry")
}

// awaitFailures waits for the callback to be called again a few times.
func (d *diary) awaitFailures() {
	d.w.T.Helper()
	before := d.failures.Load()
	d.w.Eventually("the callback is called again", func() bool { return d.failures.Load() > before+3 })
}

func (d *diary) await(want ...string) {
	d.w.T.Helper()
	var got []string
	d.w.Eventually("the diary is long enough", func() bool {
		got = nil
		d.w.Must(d.db.View(func(tx *bbolt.Tx) error {
			if notes := tx.Bucket([]byte("diary")); notes != nil {
				return notes.ForEach(func(_, note []byte) error { got = append(got, string(note)); return nil })
			}
			return nil
		}))
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		d.w.T.Fatalf("the diary holds %q; want %q", got, want)
	}
}

func TestOnResultConsumesEachAnswerOnceAndInOrder(t *testing.T) {
	w := rig.New(t)
	d := newDiary(w)
	d.failOn.Store("reject:false")
	w.Start()
	s := w.Sender(d.config)
	w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, rig.Write, []string{"a", "reject", "b"})))
	d.awaitFailures()
	w.WantLine(w.Enqueue(s, "c"), 3) // delivery goes on meanwhile
	w.Must(s.Flush(w.Ctx))
	wantRefused(w, s, "reject")
	w.Must(s.Close())

	w.AgeSender(4, d.config)
	s = w.Sender(d.config)
	d.awaitFailures()
	d.await("a:true")
	d.failOn.Store("")
	w.WantLine(w.Enqueue(s, "d"), 4)
	all := []string{"a:true", "reject:false", "b:true", "c:true", "d:true"}
	d.await(all...)
	w.Must(s.Close())

	s = w.Sender(d.config)
	w.Enqueue(s, "e")
	w.Must(s.Flush(w.Ctx))
	d.await(append(all, "e:true")...)
	wantRefused(w, s)
}

func TestAProgramWithoutOnResultLeavesTheAnswersForTheApp(t *testing.T) {
	w := rig.New(t)
	d := newDiary(w)
	s := w.Sender(d.config)
	w.Enqueue(s, "a")
	w.Enqueue(s, "reject")
	w.Must(s.Close())
	w.Start()
	tool := w.Sender(inDB(d.db))
	w.Must(errors.Join(tool.Flush(w.Ctx), tool.Close()))
	w.Sender(d.config)
	d.await("a:true", "reject:false")
}

func TestOnResultCanEnqueueAndCannotHang(t *testing.T) {
	w := rig.New(t)
	r := w.Start()
	s := w.Sender(func(c *sender.Config) {
		c.OnResult = func(tx *sender.Tx, entry sender.Entry) error {
			var n uint64
			if err := entry.DecodeResult(&n); err != nil || n > 2 {
				return err
			}
			s := tx.Sender
			nested := []error{rig.ErrOf(sender.Enqueue(tx.Context(), s, rig.Write, "nested")), s.Flush(tx.Context()), s.Dismiss(tx.Context(), entry.ID), s.Close()}
			if slices.ContainsFunc(nested, func(err error) bool { return !errors.Is(err, handoff.ErrNested) }) {
				t.Errorf("nested calls gave %v", nested)
			}
			if _, err := sender.Enqueue(w.Soon(), s, rig.Write, "nested"); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("with its own context, Enqueue gave %v", err)
			}
			if _, err := s.Get(entry.ID); err != nil || s.Status().Refused != 0 {
				t.Errorf("Get gave %v", err)
			}
			return rig.ErrOf(sender.EnqueueTx(tx.Tx, s, rig.Write, fmt.Sprint("after ", n)))
		}
	})
	w.Enqueue(s, "a")
	w.AwaitJournal(r, "a", "after 1", "after 2")
}

// S12
func TestOnLostIsToldOnceOfEachLoss(t *testing.T) {
	w := rig.New(t)
	d := newDiary(w)
	d.failOn.Store("lost")
	r, s := w.Start(), w.Sender(d.config)
	wipe := func() {
		w.Must(errors.Join(r.Close(), os.Remove(w.InboxPath())))
		r = w.Start()
	}
	w.WantLine(w.Enqueue(s, "a"), 1)
	wipe()
	d.awaitFailures()
	if !s.Status().Lost {
		t.Fatal("the status does not show the loss")
	}
	w.Must(errors.Join(s.Close(), r.Close()))

	d.failOn.Store("")
	s = w.Sender(d.config) // with no receiver to say it again
	d.await("a:true", "lost")
	r = w.Start()
	w.WantLine(w.Enqueue(s, "b"), 1)
	w.Must(s.Flush(w.Ctx))
	d.await("a:true", "lost", "b:true")
	if s.Status().Lost {
		t.Fatal("the status still shows the loss")
	}
	wipe()
	d.await("a:true", "lost", "b:true", "lost")
}

func TestOnStatusFollowsTheOutbox(t *testing.T) {
	w := rig.New(t)
	var latest atomic.Pointer[sender.Status]
	latest.Store(new(sender.Status))
	s := w.Sender(func(c *sender.Config) { c.OnStatus = func(status sender.Status) { latest.Store(&status) } })
	await := func(what string, is func(*sender.Status) bool) {
		t.Helper()
		w.Eventually(what, func() bool { return is(latest.Load()) })
	}
	await("nobody listens", func(s *sender.Status) bool { return errors.Is(s.Err, handoff.ErrNotRunning) && !s.Connected })
	refused, stuck := w.Enqueue(s, "reject"), w.Enqueue(s, "retry for now")
	await("two wait", func(s *sender.Status) bool {
		return s.Pending == 2 && s.Head == refused.ID() && s.HeadKind == rig.Write.Name() && s.HeadErr == nil
	})
	r := w.Start()
	await("one is put off", func(s *sender.Status) bool { return s.HeadErr != nil })
	got := latest.Load()
	testenv.WantError(t, got.HeadErr, handoff.ErrPending, "retry for now")
	if !got.Connected || got.Err != nil || got.Pending != 1 || got.Refused != 1 || got.Head != stuck.ID() ||
		got.Retention != rig.Day || !slices.Equal(got.Kinds, []string{rig.Write.Name()}) {
		t.Fatalf("got %+v", got)
	}
	w.Must(s.Dismiss(w.Ctx, refused.ID()))
	await("none is refused", func(s *sender.Status) bool { return s.Refused == 0 })
	w.Must(r.Close())
	await("the receiver is gone", func(s *sender.Status) bool { return errors.Is(s.Err, handoff.ErrNotRunning) && !s.Connected })
	w.Must(s.Close())
	testenv.WantError(t, latest.Load().Err, handoff.ErrClosed, "")
}

func TestOnStatusHoldsUpNothingAndMayClose(t *testing.T) {
	w := rig.New(t)
	w.Start()
	gate, closed := w.Gate(), make(chan error, 1)
	var s *sender.Sender
	var called atomic.Bool
	s = w.Sender(func(c *sender.Config) {
		c.OnStatus = func(sender.Status) {
			if !called.Swap(true) {
				gate.Pass()
				closed <- errors.Join(rig.ErrOf(sender.Enqueue(w.Ctx, s, rig.Write, "b")), s.Flush(w.Ctx), s.Close())
			}
		}
	})
	gate.Reached()
	w.WantLine(w.Enqueue(s, "a"), 1)
	gate.Open()
	w.Must(rig.Receive(w, closed))
	w.Sender()
}

func TestWhatIsHeldForAnAbsentOnResultStaysWithinTheCap(t *testing.T) {
	for name, limit := range map[string]func(*sender.Config){
		"count": func(c *sender.Config) { c.MaxPending = 4 },
		"bytes": func(c *sender.Config) { c.MaxPendingBytes = 4 * 2 },
	} {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t)
			d := newDiary(w)
			w.Start()
			// launch has a program without the callback enqueue the letters, and returns those whose payloads are kept.
			launch := func(letters string) (kept string) {
				for letter := range strings.SplitSeq(letters, "") {
					s := w.Sender(inDB(d.db), limit)
					id := w.Enqueue(s, letter, sender.WithID(handoff.ID(letter))).ID()
					w.Must(s.Flush(w.Ctx))
					if entryOf(w, s, id).Payload != nil {
						kept += letter
					}
					w.Must(s.Close())
				}
				return kept
			}
			w.Must(w.Sender(d.config).Close())
			if kept := launch("abc"); kept != "abc" {
				t.Fatalf("kept %q", kept)
			}
			// A repeat adds nothing, whatever the cap.
			s := w.Sender(inDB(d.db), func(c *sender.Config) { c.MaxPending = 1 })
			w.Enqueue(s, "a", sender.WithID("a"))
			w.Must(s.Close())
			if kept := launch("d"); kept != "d" {
				t.Fatalf("kept %q", kept)
			}
			s = w.Sender(d.config)
			d.await("a:true", "b:true", "c:true", "d:true")
			w.Must(s.Close())
			if kept := launch("efghijkl"); kept != "efgh" {
				t.Fatalf("kept %q", kept)
			}
		})
	}
}
