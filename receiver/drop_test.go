package receiver_test

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/wire"
)

// awaitFiles waits until the drop folder holds just so many good and bad files.
func awaitFiles(w *rig.World, good, bad int) {
	w.T.Helper()
	w.Eventually("the drop folder is as it should be", func() bool {
		files := w.Drops()
		return len(files) == good+bad && len(slices.DeleteFunc(files, func(f endpoint.DropFile) bool { return f.Bad })) == good
	})
}

// D6
func TestDropFilesRunInOrderOnceAndAreDeleted(t *testing.T) {
	w := rig.New(t)
	hello := rig.Hello(1, 0)
	w.Drop(hello, rig.Op("d", "d", 100, 10))
	w.Drop(hello, rig.Op("b", "reject", 9, 8), ofKind(boltWrite, "c", "c", 10, 9))
	w.Drop(hello, rig.Op("a", "a", 8, 0), rig.Op("b", "reject", 9, 8))
	r := w.Receiver()
	handleBoltLines(r)
	w.Serve(r)
	awaitFiles(w, 0, 0)
	w.WantJournal(r, "a", "c", "d")

	w.Drop(hello, rig.Op("d", "d", 100, 10), rig.Op("e", "e", 101, 100))
	w.Must(w.Dial().Close())
	awaitFiles(w, 0, 0)
	w.Connect(hello).Ask(rig.Op("e", "e", 101, 100), "accepted replayed")
	w.WantJournal(r, "a", "c", "d", "e")
}

// D8
func TestDropFilesThatCannotRunAreSetAside(t *testing.T) {
	w := rig.New(t)
	flipped := w.Drop(rig.Hello(1, 0), rig.Op("a", "a", 1, 0), rig.Op("b", "yes", 2, 1))
	path := filepath.Join(w.Endpoint().Dir(), "drop", flipped.Name)
	data, err := os.ReadFile(path)
	w.Must(err)
	data[len(data)-1] ^= 1
	w.Must(os.WriteFile(path, data, 0o600))
	w.Drop(rig.Hello(2, 0), rig.Op("orphan", "orphan", 2, 1))
	stranger := rig.Hello(3, 0)
	stranger.To = "someone.else"
	w.Drop(stranger, rig.Op("astray", "astray", 1, 0))
	for i, data := range []string{"", "\x00\x00", "\x00\x00\x00\x01\xff"} {
		w.Must(rig.ErrOf(w.Endpoint().PublishDrop([16]byte{4, byte(i)}, 1, []byte(data))))
	}
	w.Drop(rig.Hello(5, 0), rig.Op("good", "good", 1, 0))
	r := w.Start()
	awaitFiles(w, 0, 6)
	w.WantJournal(r, "good")
}

// D10
func TestADropFileOfAnUnknownVersionIsLeftAlone(t *testing.T) {
	w := rig.New(t)
	future := rig.Hello(1, 0)
	future.Versions = []uint64{2}
	kept := w.Drop(future, rig.Op("a", "a", 1, 0))
	w.Drop(rig.Hello(1, 0), rig.Op("b", "b", 2, 0))
	r := w.Start()
	w.AwaitJournal(r, "b")
	w.Must(r.Close())
	if !w.Endpoint().HasDrop(kept) {
		t.Fatalf("the folder holds %v", w.Drops())
	}
}

// D7
func TestADropFileWaitsAtARetry(t *testing.T) {
	w := rig.New(t)
	r, kind := w.Receiver(), handoff.NewKind[string, uint64]("busy")
	var ready atomic.Bool
	var tries atomic.Int32
	receiver.Handle(r, kind, func(tx *receiver.Tx, line string) (uint64, error) {
		tries.Add(1)
		if !ready.Load() {
			return 0, handoff.Retry(time.Millisecond, nil)
		}
		return rig.WriteLine(tx, line)
	})
	w.Drop(rig.Hello(1, 0), rig.Op("a", "a", 1, 0), ofKind(kind, "b", "b", 2, 1), rig.Op("c", "c", 3, 0))
	w.Drop(rig.Hello(1, 0), rig.Op("d", "d", 4, 3))
	w.Serve(r)
	w.Eventually("the file has been read often", func() bool { return tries.Load() > 7 })
	w.Drop(rig.Hello(2, 0), rig.Op("other", "other", 1, 0))
	w.Must(w.Dial().Close())
	awaitFiles(w, 2, 0)
	ready.Store(true)
	awaitFiles(w, 0, 0)
	w.WantJournal(r, "a", "other", "b", "c", "d")
}

// D5
func TestAFileThatIsReplacedWhileItRunsGoesNoFurther(t *testing.T) {
	w := rig.New(t)
	first := ofKind(printPage, "a", "a", 1, 0)
	old := w.Drop(rig.Hello(1, 0), first, rig.Op("b", "b", 2, 1), rig.Op("c", "c", 3, 2))
	p := startPrinter(w)
	rig.Receive(w, p.calls)
	cancelled := rig.Op("b", "b", 2, 1)
	cancelled.Cancel = true
	w.Drop(rig.Hello(1, 0), first, cancelled, rig.Op("c", "c", 3, 2))
	w.Must(w.Endpoint().RemoveDrops(old))
	p.returns <- nil
	w.AwaitJournal(p.Receiver, "c")
}

// D11
func TestAReceiptFollowsTheFilesAndFallsWithTheStore(t *testing.T) {
	w := rig.New(t)
	outbox := [16]byte(rig.Hello(1, 0).Outbox)
	finish := func(want uint64, ops ...*wire.Op) {
		t.Helper()
		if len(ops) > 0 {
			w.Drop(rig.Hello(1, 0), ops...)
		}
		r := w.Start()
		awaitFiles(w, 0, 0)
		w.Must(r.Close())
		if got := w.Endpoint().Receipt(outbox); got != want {
			t.Fatalf("the receipt says %d; want %d", got, want)
		}
	}
	finish(20, rig.Op("a", "a", 10, 0), rig.Op("b", "reject", 20, 10))
	restore := w.Backup(w.InboxPath())
	finish(30, rig.Op("c", "c", 30, 20))
	finish(30, rig.Op("a", "a", 10, 0))
	restore()
	finish(20)
	w.Must(os.Remove(w.InboxPath()))
	finish(0)
}
