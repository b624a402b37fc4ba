package reliability

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

// A specimen is the file of a store with several pages in each main table, and
// a way to ask it all that it knows.
type specimen struct {
	name string
	file []byte
	path func(*rig.World) string
	// probe returns the error of Open, or else the first error or wrong answer after it.
	probe func(*rig.World) (openErr, err error)
}

const (
	finishedOps = 150
	pendingOps  = 61
)

var errWrong = errors.New("a wrong answer")

func wrong(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errWrong, fmt.Sprintf(format, args...))
}

func specimens(t testing.TB) []specimen { return []specimen{inboxSpecimen(t), outboxSpecimen(t)} }

// plant makes a world in which file stands in for the specimen's.
func (s specimen) plant(t testing.TB, file []byte) *rig.World {
	w := rig.New(t)
	w.Must(os.MkdirAll(filepath.Dir(s.path(w)), 0o700))
	w.Must(os.WriteFile(s.path(w), file, 0o600))
	return w
}

func readFile(w *rig.World, path string) []byte {
	data, err := os.ReadFile(path)
	w.Must(err)
	return data
}

func specimenID(n int) string { return fmt.Sprintf("op-%04d", n) }

// Every tenth operation is refused, and a few are large enough for pages of their own.
func specimenLine(n int) string {
	if n%50 == 0 {
		return strings.Repeat("long ", 1200)
	}
	return fmt.Sprintf("line %d %s", n, strings.Repeat(".", 80))
}

var echo = handoff.NewKind[string, string]("echo")

func openEcho(w *rig.World, ran *int) (*receiver.Receiver, error) {
	r, err := receiver.Open(w.Ctx, w.ReceiverConfig())
	if err == nil {
		receiver.Handle(r, echo, func(tx *receiver.Tx, line string) (string, error) {
			*ran++
			if strings.HasSuffix(string(tx.Call().ID), "0") {
				return "", handoff.Reject("no", "not this one")
			}
			return line, tx.Bucket("app").Put([]byte(tx.Call().ID), []byte("done"))
		})
	}
	return r, err
}

// ask sends the first count operations of an outbox, and returns the answers up to any that is not accepted or rejected.
func ask(w *rig.World, count int) (welcome *wire.Welcome, results []*wire.Result, err error) {
	requests := []wire.Message{rig.Hello(1, 0)}
	for n := 1; n <= count; n++ {
		op := rig.Op(specimenID(n), specimenLine(n), uint64(n), uint64(n-1))
		op.Kind, op.Resource = echo.Name(), fmt.Sprint("resource ", n%3)
		requests = append(requests, op)
	}
	conn, err := w.Endpoint().Dial(w.Ctx)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(w.Ctx, func() { conn.Close() })()
	go wire.Write(conn, requests...) //nolint:errcheck // the read fails too
	for in := wire.NewReader(conn); len(results) < count; {
		switch m, err := in.Read(wire.MaxFrame); m := m.(type) {
		case *wire.Welcome:
			welcome = m
		case *wire.Result:
			results = append(results, m)
		case *wire.Error:
			return welcome, results, m
		default:
			return welcome, results, err
		}
	}
	return welcome, results, nil
}

func inboxSpecimen(t testing.TB) specimen {
	w := rig.New(t)
	r, err := openEcho(w, new(int))
	w.Must(err)
	w.Serve(r)
	_, _, err = ask(w, finishedOps-1) // a lone write is kept apart from the other records
	w.Must(err)
	_, truth, err := ask(w, finishedOps)
	w.Must(errors.Join(err, r.Close()))
	probe := func(w *rig.World) (openErr, err error) {
		ran := 0
		r, err := openEcho(w, &ran)
		if err != nil {
			return err, nil
		}
		served := make(chan error, 1)
		go func() { served <- r.Serve(context.Background()) }()
		welcome, results, askErr := ask(w, finishedOps+2)
		after := r.View(w.Ctx, func(*receiver.Tx) error { return nil })
		_ = r.Close()
		if welcome != nil && welcome.Last != finishedOps {
			return nil, wrong("the last stamp is %d", welcome.Last)
		}
		for i, got := range results {
			if i >= len(truth) {
				ran--
				if got.Status != wire.Accepted {
					return nil, wrong("%s, which is new, got %s: %s", got.ID, rig.Describe(got), got.Message)
				}
			} else if want := truth[i]; !got.Replayed || got.Status != want.Status || got.Code != want.Code || !bytes.Equal(got.Body, want.Body) {
				return nil, wrong("%s got %s", got.ID, rig.Describe(got))
			}
		}
		if askErr == nil && ran != 0 {
			return nil, wrong("a handler ran again")
		}
		return nil, cmp.Or(<-served, after, askErr)
	}
	return specimen{"inbox", readFile(w, w.InboxPath()), (*rig.World).InboxPath, probe}
}

func enqueueSpecimens(w *rig.World, s *sender.Sender, first, last int) error {
	var lines []string
	var ids []handoff.ID
	for n := first; n <= last; n++ {
		lines, ids = append(lines, specimenLine(n)), append(ids, handoff.ID(specimenID(n)))
	}
	return rig.ErrOf(sender.EnqueueAll(w.Ctx, s, echo, lines, sender.WithIDs(ids)))
}

// survey returns every entry by ID, and then the two lists.
func survey(s *sender.Sender) (entries []sender.Entry, err error) {
	for n := 1; n <= finishedOps+pendingOps; n++ {
		entry, err := s.Get(handoff.ID(specimenID(n)))
		if errors.Is(err, handoff.ErrNotFound) {
			return nil, wrong("%v", err)
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	for _, list := range []func(func(sender.Entry, error) bool){s.Refused(), s.Pending()} {
		for entry, err := range list {
			if err != nil {
				return nil, err
			}
			entries = append(entries, entry)
			if len(entries) > 10*finishedOps {
				return nil, wrong("a list does not end")
			}
		}
	}
	return entries, nil
}

func compare(entries, truth []sender.Entry) error {
	if len(entries) != len(truth) {
		return wrong("%d entries in place of %d", len(entries), len(truth))
	}
	for i, got := range entries {
		want := truth[i]
		if got.Cancelled && got.Payload == nil { // a stand-in, which will be reported as damaged
			want.Cancelled, want.Payload = true, nil
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			return wrong("%.200s in place of %.200s", fmt.Sprint(got), fmt.Sprint(want))
		}
	}
	return nil
}

func outboxSpecimen(t testing.TB) specimen {
	w := rig.New(t)
	r, err := openEcho(w, new(int))
	w.Must(err)
	w.Serve(r)
	s := w.Sender()
	w.Must(enqueueSpecimens(w, s, 1, finishedOps))
	w.Must(errors.Join(s.Flush(w.Ctx), r.Close()))
	for n := finishedOps; n < finishedOps+pendingOps; n += 5 {
		w.Must(enqueueSpecimens(w, s, n+1, min(n+5, finishedOps+pendingOps)))
	}
	w.Must(s.Cancel(w.Ctx, handoff.ID(specimenID(finishedOps+7))))
	truth, err := survey(s)
	w.Must(errors.Join(err, s.Close()))
	probe := func(w *rig.World) (openErr, err error) {
		s, err := sender.Open(w.Ctx, w.SenderConfig())
		if err != nil {
			return err, nil
		}
		defer s.Close()
		entries, err := survey(s)
		if err == nil {
			err = compare(entries, truth)
		}
		if err == nil {
			err = enqueueSpecimens(w, s, 1, finishedOps+pendingOps+1)
		}
		if pending := s.Status().Pending; err == nil && pending != pendingOps+1 {
			err = wrong("%d are pending after one new operation and many repeats", pending)
		}
		if errors.Is(err, handoff.ErrDamaged) && enqueueSpecimens(w, s, 9999, 9999) == nil {
			err = wrong("the store went on after %v", err)
		}
		return nil, cmp.Or(err, s.Close())
	}
	return specimen{"outbox", readFile(w, w.OutboxPath()), (*rig.World).OutboxPath, probe}
}
