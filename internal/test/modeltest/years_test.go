package modeltest

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

// P3
func TestALostReplyIsStillThereAfterFiveYears(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	r := w.Start()
	s := w.Relay(rig.LoseResults).Sender(func(c *sender.Config) { c.Path = w.OutboxPath() })
	first := w.Enqueue(s, "a")
	w.Enqueue(s, "reject", sender.WithID("refused"))
	p := w.Connect(rig.Hello(0, 0))
	w.Eventually("both are decided", func() bool { return p.AskUntil(&wire.Lookup{ID: "refused"}).Status.Final() })
	w.Must(s.Close())
	if s.Status().Pending != 2 {
		t.Fatal("a reply got through")
	}

	p.Ask(rig.Op("script", "script", 0, 0), "accepted")
	for range 5 * 365 {
		w.Clock.Advance(rig.Day)
		w.Must(r.Update(w.Ctx, func(tx *receiver.Tx) error {
			tx.Bump("daily work")
			return nil
		}))
	}
	w.Eventually("a record that nobody waits for is pruned", func() bool { return !p.AskUntil(&wire.Lookup{ID: "script"}).Status.Final() })

	s = w.Sender()
	w.WantLine(w.Enqueue(s, "a", sender.WithID(first.ID())), 1)
	w.WantRejection(rig.ErrOf(w.Enqueue(s, "reject", sender.WithID("refused")).Wait(w.Ctx)), rig.Refusal)
	w.WantJournal(r, "a", "script")
}

// P6, S7
func TestAWrongClockHoldsUpNothingAndLosesNothing(t *testing.T) {
	for name, years := range map[string][]int{
		"ten years on":   {2040, 2030},
		"ten years back": {2020, 2030},
		"1970":           {1970, 1970},
		"before 1970":    {1901, 2030},
		"2300":           {2300, 2030},
		"back and forth": {2040, 1970, 2050, 2020, 2300, 1970, 2400, 2030},
	} {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t)
			var lines []string
			// Each round leaves one operation that has run, and whose result is not collected.
			for round, year := range append([]int{2030}, years...) {
				w.Clock.Set(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC))
				w.Must(errors.Join(w.Receiver().Close(), w.Sender().Close())) // both sweep
				r, s := w.Start(), w.Sender()
				if round > 0 {
					w.WantLine(w.Enqueue(s, lines[len(lines)-1], sender.WithID(idOf(round-1))), uint64(len(lines)))
				}
				lines = append(lines, fmt.Sprint("sent ", round))
				w.WantLine(w.Enqueue(s, lines[len(lines)-1], sender.OnResource("doc")), uint64(len(lines)))
				w.Must(r.Close())
				lines = append(lines, fmt.Sprint("dropped ", round))
				w.Enqueue(s, lines[len(lines)-1], sender.WithID(idOf(round)))
				w.Must(s.Close())
				r = w.Start()
				w.AwaitJournal(r, lines...)
				w.Must(r.Close())
			}
		})
	}
}

// Without pruning, ten periods would take more than three times the room of
// three. The bounds allow for a day's records more or less, and for a file that
// grows in steps.
func TestBothStoresStopGrowingUnderSteadyTraffic(t *testing.T) {
	t.Parallel()
	const periods, daysInPeriod, perDay = 10, 3, 600
	w := rig.New(t)
	lines := slices.Repeat([]string{"a line"}, perDay)
	lines[7] = "reject"
	var pages, files [periods][2]int64
	for period := range periods {
		for range daysInPeriod {
			w.Clock.Advance(rig.Day)
			r := w.Receiver(func(c *receiver.Config) { c.Retention = daysInPeriod * rig.Day })
			receiver.Handle(r, countKind, func(tx *receiver.Tx, line string) (uint64, error) {
				if line == "reject" {
					return rig.WriteLine(tx, line)
				}
				return tx.Bucket("count").NextSequence(), nil
			})
			w.Serve(r)
			s := w.Sender(func(c *sender.Config) {
				c.Retention, c.OnResult = daysInPeriod*rig.Day, func(*sender.Tx, sender.Entry) error { return nil }
			})
			w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, countKind, lines)))
			w.Must(errors.Join(s.Flush(w.Ctx), s.Close(), r.Close()))
		}
		for i, path := range []string{w.InboxPath(), w.OutboxPath()} {
			pages[period][i], files[period][i] = inUse(w, path), w.Size(path)
		}
	}
	t.Log("bytes in pages:", pages, "and in files:", files)
	for i, name := range []string{"inbox", "outbox"} {
		if early, late := pages[2][i], pages[periods-1][i]; late > 2*early || files[periods-1][i] > 2*files[3][i] {
			t.Errorf("the %s grew from %d bytes after three periods to %d after ten", name, early, late)
		}
	}
}

func inUse(w *rig.World, path string) (size int64) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: time.Second})
	w.Must(err)
	w.Must(db.View(func(tx *bbolt.Tx) error {
		size = tx.Size() - int64(db.Stats().FreePageN*db.Info().PageSize)
		return nil
	}))
	w.Must(db.Close())
	return size
}
