package sender_test

import (
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

// launch enqueues lines, each with itself as its ID, and closes.
func launch(w *rig.World, lines ...string) {
	w.T.Helper()
	s := w.Sender()
	for _, line := range lines {
		w.Enqueue(s, line, sender.WithID(handoff.ID(line)))
	}
	w.Must(s.Close())
}

func wantDropped(w *rig.World, ids ...string) {
	w.T.Helper()
	var got []string
	for _, f := range w.Drops() {
		_, ops := w.ReadDrop(f)
		for _, op := range ops {
			got = append(got, op.ID)
		}
	}
	if !slices.Equal(got, ids) {
		w.T.Fatalf("the drop files hold %q; want %q", got, ids)
	}
}

// finishFile does to a file what a receiver does once it has run it.
func finishFile(w *rig.World, f endpoint.DropFile) {
	_, ops := w.ReadDrop(f)
	w.Must(w.Endpoint().PublishReceipt(f.Outbox, ops[len(ops)-1].Stamp))
	w.Must(w.Endpoint().RemoveDrops(f))
}

// D1, D6
func TestWorkArrivesThoughTheSenderNeverRunsAgain(t *testing.T) {
	lines := []string{"a", "b", "c"}
	for name, run := range map[string]func(*rig.World) *receiver.Receiver{
		"closed": func(w *rig.World) *receiver.Receiver {
			launch(w, "a", "b")
			launch(w, "c")
			return w.Start()
		},
		"starting": func(w *rig.World) *receiver.Receiver {
			r := w.Receiver()
			launch(w, lines...)
			return w.Serve(r)
		},
		"running": func(w *rig.World) *receiver.Receiver {
			r := w.Start()
			launch(w, lines...)
			return r
		},
		"running and busy": func(w *rig.World) *receiver.Receiver {
			r, gate := w.Start(), w.Gate()
			busy := rig.Go(func() error { return r.Update(w.Ctx, func(*receiver.Tx) error { gate.Pass(); return nil }) })
			gate.Reached()
			launch(w, lines...)
			gate.Open()
			w.Must(rig.Receive(w, busy))
			return r
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rig.New(t)
			r := run(w)
			w.AwaitJournal(r, lines...)
			w.Eventually("the files are deleted", func() bool { return len(w.Drops()) == 0 })
		})
	}
}

// D1: an app that is killed has no chance to close.
func TestAnOpenSenderDropsWhatItCannotDeliver(t *testing.T) {
	w := rig.New(t)
	w.Enqueue(w.Sender(), "a", sender.WithID("a"))
	w.Eventually("there is a file", func() bool { return len(w.Drops()) > 0 })
	wantDropped(w, "a")
}

// D6: the receiver looks at its folder when a connection ends.
func TestASenderDialsOnceMoreAfterItHasDropped(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	fake, s := w.Fake(), w.Sender()
	fake.Accept()
	w.Enqueue(s, "a")
	closed := rig.Go(s.Close)
	if m, err := fake.Next().Message(); err == nil || len(w.Drops()) != 1 {
		t.Fatalf("the sender said %+v, and left the files %v", m, w.Drops())
	}
	w.Must(rig.Receive(w, closed))
}

func TestAnOperationThatComesByBothRoutesHasOneEffect(t *testing.T) {
	w := rig.New(t)
	launch(w, "a", "reject", "b")
	hello, ops := w.ReadDrop(w.Drops()[0])
	r := w.Start()
	w.AwaitJournal(r, "a", "b")
	s := w.Sender()
	w.WantLine(w.Enqueue(s, "c"), 3)
	if e := entryOf(w, s, "b"); e.Err != nil || !e.Replayed || !slices.Equal(e.Result, []byte{2}) {
		t.Fatalf("got %+v", e)
	}
	wantRefused(w, s, "reject")

	w.Drop(hello, ops...) // and the other way round
	w.Must(w.Dial().Close())
	w.Eventually("the file is deleted", func() bool { return len(w.Drops()) == 0 })
	w.WantJournal(r, "a", "b", "c")
}

// D3
func TestALaunchDropsOnlyWhatIsNewOrWasSetAside(t *testing.T) {
	w := rig.New(t)
	launch(w, "a")
	launch(w)
	launch(w, "b")
	wantDropped(w, "a", "b")
	finishFile(w, w.Drops()[0])
	launch(w, "c")
	wantDropped(w, "b", "c")
	w.Must(w.Endpoint().MarkBad(w.Drops()[0]))
	launch(w)
	wantDropped(w, "a", "b", "c")
	if slices.ContainsFunc(w.Drops(), func(f endpoint.DropFile) bool { return f.Bad }) {
		t.Fatal("the bad file is still there")
	}
}

// D3, D4
func TestOwnFilesAreDeletedBeforeAnAnswerIsTaken(t *testing.T) {
	w := rig.New(t)
	launch(w, "a", "b")
	foreign := w.Drop(rig.Hello(1, 0), rig.Op("foreign", "", 1, 0))
	fake, s := w.Fake(), w.Sender()
	p := fake.Accept()
	a := rig.Next[*wire.Op](p)
	p.Send(accept(a))
	w.Eventually("the answer is taken", func() bool { return s.Status().Pending == 1 })
	wantDropped(w, "foreign")
	w.Must(errors.Join(w.Endpoint().RemoveDrops(foreign), p.Close(), s.Close()))
	wantDropped(w, "b")
	if hello, ops := w.ReadDrop(w.Drops()[0]); hello.Settled != a.Stamp || ops[0].After != 0 {
		t.Fatalf("the file holds %+v and %+v", hello, ops[0])
	}
}

// D5, S13
func TestACancelledOperationDoesNotRunFromADropFile(t *testing.T) {
	w := rig.New(t)
	launch(w, "a", "b", "c")
	launch(w, "d")
	s := w.Sender()
	w.Must(errors.Join(s.Cancel(w.Ctx, "b"), s.Cancel(w.Ctx, "b"), s.Cancel(w.Ctx, "d")))
	wantDropped(w, "a", "b", "c", "d")
	w.Must(errors.Join(s.Cancel(w.Ctx, w.Enqueue(s, "e").ID()), s.Close()))
	launch(w, "f")
	r := w.Start()
	w.AwaitJournal(r, "a", "c", "f")
	s = w.Sender()
	w.Must(s.Flush(w.Ctx))
	wantRefused(w, s, "b", "d", "e")
	w.WantRejection(entryOf(w, s, "b").Err, handoff.CodeCancelled)
}

// D5, D8: the receiver runs such a file up to its first bad frame, and then sets it aside.
func TestAMalformedFileWithARightChecksumStopsNeitherCancelNorClose(t *testing.T) {
	for name, c := range map[string]struct {
		spoil       func(data []byte) []byte
		holdsTheOne bool
	}{
		"cut in hello":             {func(data []byte) []byte { return data[:10] }, false},
		"cut in a later operation": {func(data []byte) []byte { return data[:len(data)-3] }, true},
		"going on after a second hello": {func(data []byte) []byte {
			data, _ = wire.Append(data, rig.Hello(9, 0), rig.Op("intruder", "intruder", 0, 0))
			return data
		}, true},
		"ending in a frame of junk": {func(data []byte) []byte { return append(data, 0, 0, 0, 1, 0xff) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t)
			launch(w, "a", "b")
			sound := w.Drops()[0]
			data, err := os.ReadFile(filepath.Join(w.Endpoint().Dir(), "drop", sound.Name))
			w.Must(errors.Join(err, w.Endpoint().RemoveDrops(sound)))
			malformed, err := w.Endpoint().PublishDrop(sound.Outbox, sound.Stamp, c.spoil(data))
			w.Must(err)

			s := w.Sender()
			w.Must(s.Cancel(w.Ctx, "a"))
			if c.holdsTheOne && w.Endpoint().HasDrop(malformed) {
				t.Fatal("the cancelled operation could still run from the malformed file")
			}
			w.Must(s.Close())
			w.AwaitJournal(w.Start(), "b")
		})
	}
}

// D2
func TestABacklogIsSplitOverFiles(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	s := w.Sender()
	ids := []handoff.ID{"a", "b", "c", "d", "e", "f", "g"}
	w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, blobKind, numberedBlobs(len(ids), 5<<20), sender.WithIDs(ids))))
	w.Must(s.Close())
	wantDropped(w, "a", "b", "c", "d", "e", "f", "g") // a file over the limit could not be read
}

func TestCloseSaysIfItCouldNotDrop(t *testing.T) {
	w := rig.New(t)
	w.Must(w.Receiver().Close())
	obstacle := w.Endpoint().Dir() + "/drop"
	w.Must(errors.Join(os.RemoveAll(obstacle), os.WriteFile(obstacle, nil, 0o600)))
	s := w.Sender()
	w.Enqueue(s, "a")
	if s.Close() == nil {
		t.Fatal("Close gave no error")
	}
	w.Must(os.Remove(obstacle))
	launch(w)
	w.AwaitJournal(w.Start(), "a")
}

// D12
func TestCloseDropsAgainWhatNeitherAFileNorTheReceiptCovers(t *testing.T) {
	path := func(w *rig.World, f endpoint.DropFile) string {
		return filepath.Join(w.Endpoint().Dir(), "drop", f.Name)
	}
	receipt := func(w *rig.World, f endpoint.DropFile) string {
		return filepath.Join(w.Endpoint().Dir(), "receipts", hex.EncodeToString(f.Outbox[:]))
	}
	var running sync.WaitGroup // the cases mostly wait
	defer running.Wait()
	for name, c := range map[string]struct {
		spoil func(*rig.World, []endpoint.DropFile)
		want  string
	}{
		"the first is lost":  {func(w *rig.World, f []endpoint.DropFile) { w.Must(os.Remove(path(w, f[0]))) }, "abcde"},
		"the middle is lost": {func(w *rig.World, f []endpoint.DropFile) { w.Must(os.Remove(path(w, f[1]))) }, "abcde"},
		"the last is lost":   {func(w *rig.World, f []endpoint.DropFile) { w.Must(os.Remove(path(w, f[2]))) }, "abcde"},
		"one is cut short":   {func(w *rig.World, f []endpoint.DropFile) { w.Must(os.Truncate(path(w, f[1]), 60)) }, "abcde"},
		"the folder is lost": {func(w *rig.World, _ []endpoint.DropFile) { w.Must(os.RemoveAll(w.Endpoint().Dir())) }, "abcde"},
		"one is finished":    {func(w *rig.World, f []endpoint.DropFile) { finishFile(w, f[0]) }, "cde"},
		"one is finished, and the next is lost": {func(w *rig.World, f []endpoint.DropFile) {
			finishFile(w, f[0])
			w.Must(os.Remove(path(w, f[1])))
		}, "cde"},
		"the receipt is lost": {func(w *rig.World, f []endpoint.DropFile) {
			finishFile(w, f[0])
			w.Must(os.Remove(receipt(w, f[0])))
		}, "abcde"},
		"the receipt is garbled": {func(w *rig.World, f []endpoint.DropFile) {
			finishFile(w, f[0])
			w.Must(os.WriteFile(receipt(w, f[0]), []byte("99999999999999999\n"), 0o600))
		}, "abcde"},
		"a bad file overrides the receipt": {func(w *rig.World, f []endpoint.DropFile) {
			finishFile(w, f[0])
			w.Must(w.Endpoint().MarkBad(f[1]))
		}, "abcde"},
	} {
		for _, when := range []string{"closed", "open"} {
			run := func(t *testing.T) {
				w := rig.New(t)
				// Each commit's operations go in one file.
				for _, ids := range [][]handoff.ID{{"a", "b"}, {"c"}} {
					s := w.Sender()
					w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, rig.Write, make([]string, len(ids)), sender.WithIDs(ids))))
					w.Must(s.Close())
				}
				s := w.Sender()
				w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, rig.Write, []string{"", ""}, sender.WithIDs([]handoff.ID{"d", "e"}))))
				w.Eventually("there are three files", func() bool { return len(w.Drops()) == 3 })
				if when == "closed" {
					w.Must(s.Close())
				}
				files := w.Drops()
				c.spoil(w, files)
				if when == "closed" {
					s = w.Sender()
				}
				w.Must(s.Close())
				wantDropped(w, strings.Split(c.want, "")...)
			}
			running.Go(func() { t.Run(name+" while it is "+when, run) })
		}
	}
}

// D4, D11, D12
func TestWorkThatARestoredReceiverLostIsDroppedAgain(t *testing.T) {
	w := rig.New(t)
	launch(w, "a", "b")
	outbox := w.Drops()[0].Outbox
	r := w.Start()
	w.Eventually("the files are finished", func() bool { return len(w.Drops()) == 0 })
	w.Must(r.Close())
	launch(w)
	wantDropped(w)

	w.Must(errors.Join(os.Remove(w.InboxPath()), w.Receiver().Close()))
	launch(w)
	r = w.Start()
	w.AwaitJournal(r, "a", "b")
	w.Eventually("the files are finished", func() bool { return len(w.Drops()) == 0 })
	w.Must(w.Sender().Flush(w.Ctx))
	if stamp := w.Endpoint().Receipt(outbox); stamp != 0 {
		t.Fatalf("the answers are stored, and there is still a receipt for %d", stamp)
	}
}
