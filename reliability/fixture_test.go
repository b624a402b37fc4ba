package reliability

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store/bolt"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

// Each archive in testdata is a root as a released version left it. Add one for
// each new format, and never replace one: users have such files.
var newFixture = flag.String("fixture", "", "write a new fixture to this file")

var (
	printKind = handoff.NewKind[string, string]("print")
	longLine  = strings.Repeat("long ", 2000)

	doneLines    = []string{"accepted", "versioned", "unheard"}
	droppedLines = []string{"dropped", longLine, "conditional"}
)

// These refused operations spread each ledger over several blocks.
const fillers = 40

func filler(n int) handoff.ID { return handoff.ID(fmt.Sprint("filler ", n)) }

// An operation from a script, whose external handler is running when the receiver closes.
func printOp() *wire.Op {
	op := rig.Op("print", "page", 0, 0)
	op.Kind = printKind.Name()
	return op
}

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("needs -fixture FILE")
	}
	w := rig.New(t)
	enqueue := func(s *sender.Sender, id handoff.ID, line string, options ...sender.Option) *sender.Op[uint64] {
		return w.Enqueue(s, line, append(options, sender.WithID(id))...)
	}
	r, started := w.Receiver(), make(chan struct{})
	receiver.HandleExternal(r, printKind, func(ctx context.Context, call receiver.Call, _ string) (string, error) {
		err := r.Update(ctx, func(tx *receiver.Tx) error { return tx.Bucket("printed").Put([]byte("key"), []byte(call.Key)) })
		close(started)
		<-ctx.Done()
		return "", errors.Join(err, ctx.Err())
	})
	w.Serve(r)
	s := w.Sender()
	for n := range fillers {
		_ = w.WantRejection(rig.ErrOf(enqueue(s, filler(n), "reject filler").Wait(w.Ctx)), rig.Refusal)
	}
	w.WantLine(enqueue(s, "accepted", "accepted"), 1)
	w.WantLine(enqueue(s, "versioned", "versioned", sender.OnResource("page")), 2)
	_ = w.WantRejection(rig.ErrOf(enqueue(s, "told", "reject told").Wait(w.Ctx)), rig.Refusal)
	enqueue(s, "refused", "reject "+longLine)
	w.Must(s.Flush(w.Ctx))
	versioned, err := s.Get("versioned")
	w.Connect(rig.Hello(0, 0)).Send(printOp())
	<-started
	w.Must(errors.Join(err, r.Close()))

	enqueue(s, "unheard", "unheard")
	w.Must(s.Close())
	r = w.Start()
	w.AwaitJournal(r, doneLines...)
	w.Eventually("the drop file is finished", func() bool { return len(w.Drops()) == 0 })
	w.Must(r.Close())

	s = w.Sender()
	enqueue(s, "dropped", "dropped", sender.WithDeadline(w.Clock.Now().Add(rig.Year)))
	enqueue(s, "long", longLine)
	enqueue(s, "cancelled", "cancelled")
	enqueue(s, "late", "late", sender.WithDeadline(w.Clock.Now().Add(-time.Hour)))
	enqueue(s, "conditional", "conditional", sender.IfVersion("page", versioned.Version))
	w.Must(errors.Join(s.Cancel(w.Ctx, "cancelled"), s.Close()))
	pack(w, *newFixture)
}

func pack(w *rig.World, path string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	w.Must(err)
	archive, root := zip.NewWriter(file), os.DirFS(w.Dir)
	for _, pattern := range []string{"data/*/*.db", "endpoints/*/drop/*.ops"} {
		names, err := fs.Glob(root, pattern)
		w.Must(err)
		for _, name := range names {
			member, err := archive.Create(name)
			w.Must(err)
			w.Must(rig.ErrOf(member.Write(readFile(w, filepath.Join(w.Dir, name)))))
		}
	}
	w.Must(errors.Join(archive.Close(), file.Close()))
}

func unpack(t *testing.T, path string) *rig.World {
	w := rig.New(t)
	archive, err := zip.OpenReader(path)
	w.Must(err)
	defer archive.Close()
	for _, member := range archive.File {
		data, err := fs.ReadFile(archive, member.Name)
		target := filepath.Join(w.Dir, member.Name)
		w.Must(errors.Join(err, os.MkdirAll(filepath.Dir(target), 0o700), os.WriteFile(target, data, 0o600)))
	}
	return w
}

func TestStoresOfEveryReleaseOpen(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob("testdata/format-*.zip")
	if len(fixtures) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, path := range fixtures {
		t.Run(filepath.Base(path)+"/by drop file", func(t *testing.T) {
			w := unpack(t, path)
			w.Must(errors.Join(rig.ErrOf(bolt.Check(w.Ctx, w.InboxPath())), rig.ErrOf(bolt.Check(w.Ctx, w.OutboxPath()))))
			r := resumePrinting(w)
			w.AwaitJournal(r, slices.Concat(doneLines, droppedLines)...)
			wantFixtureAnswers(w, r, w.Sender())
		})
		t.Run(filepath.Base(path)+"/by a file that is dropped again", func(t *testing.T) {
			w := unpack(t, path)
			w.Must(w.Endpoint().RemoveDrops(w.Drops()...))
			w.Must(w.Sender().Close())
			w.AwaitJournal(resumePrinting(w), slices.Concat(doneLines, droppedLines)...)
		})
		t.Run(filepath.Base(path)+"/by socket", func(t *testing.T) {
			w := unpack(t, path)
			w.Must(w.Endpoint().RemoveDrops(w.Drops()...))
			s := w.Sender()
			wantFixtureLists(w, s)
			wantFixtureAnswers(w, resumePrinting(w), s)
		})
	}
}

// X5: the handler is called again with the key that the earlier version gave it.
func resumePrinting(w *rig.World) *receiver.Receiver {
	r := w.Receiver()
	receiver.HandleExternal(r, printKind, func(ctx context.Context, call receiver.Call, _ string) (string, error) {
		return "", r.View(ctx, func(tx *receiver.Tx) error {
			if call.Attempt != 2 || !bytes.Equal(tx.Bucket("printed").Get([]byte("key")), []byte(call.Key)) {
				return handoff.Reject("another-call", fmt.Sprint(call))
			}
			return nil
		})
	})
	w.Serve(r)
	w.Connect(rig.Hello(0, 0)).Ask(printOp(), "accepted")
	return r
}

func wantFixtureLists(w *rig.World, s *sender.Sender) {
	var got []string
	for _, list := range []func(func(sender.Entry, error) bool){s.Refused(), s.Pending()} {
		for entry, err := range list {
			var line string
			w.Must(errors.Join(err, entry.DecodePayload(&line)))
			got = append(got, fmt.Sprint(entry.ID, " ", len(line), " ", entry.Cancelled))
		}
	}
	want := []string{
		"refused 10007 false", "unheard 7 false", "dropped 7 false", "long 10000 false",
		"cancelled 9 true", "late 4 false", "conditional 11 false",
	}
	if status := s.Status(); !slices.Equal(got, want) || status.Pending != 6 || status.Refused != 1 {
		w.T.Fatalf("the outbox lists %q, with the status %+v", got, status)
	}
}

func wantFixtureAnswers(w *rig.World, r *receiver.Receiver, s *sender.Sender) {
	w.Must(s.Flush(w.Ctx))
	for i, id := range []handoff.ID{"accepted", "versioned", "unheard", "dropped", "long", "conditional"} {
		var line int
		entry, err := s.Get(id)
		w.Must(errors.Join(err, entry.DecodeResult(&line)))
		if line != i+1 {
			w.T.Errorf("%s wrote line %d; want %d", id, line, i+1)
		}
	}
	for id, code := range map[handoff.ID]string{
		"told": rig.Refusal, "refused": rig.Refusal, "cancelled": handoff.CodeCancelled, "late": handoff.CodeDeadlinePassed,
	} {
		entry, err := s.Get(id)
		w.Must(err)
		_ = w.WantRejection(entry.Err, code)
	}
	// Both sides must still compute the fingerprints that they stored.
	w.WantLine(w.Enqueue(s, "versioned", sender.WithID("versioned"), sender.OnResource("page")), 2)
	script := w.Connect(rig.Hello(0, 0))
	script.Ask(rig.Op("accepted", "accepted", 0, 0), "accepted replayed")
	script.Ask(rig.Op("accepted", "changed", 0, 0), "mismatch")
	for n := range fillers {
		script.Ask(&wire.Lookup{ID: string(filler(n))}, "rejected refused replayed")
		entry, err := s.Get(filler(n))
		w.Must(err)
		_ = w.WantRejection(entry.Err, rig.Refusal)
	}
	w.WantLine(w.Enqueue(s, "new"), 7)
	w.WantJournal(r, slices.Concat(doneLines, droppedLines, []string{"new"})...)
	if s.Status().Lost {
		w.T.Error("the receiver is said to have lost work")
	}
}
