package loadtest

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
)

func TestExternalHandlersHoldUpNoOtherDropFiles(t *testing.T) {
	const outboxes = 40
	for _, deaths := range []int{0, 1} {
		t.Run(fmt.Sprint("after ", deaths, " deaths"), func(t *testing.T) {
			w := rig.New(t)
			r := w.Receiver()
			open := handleDialogs(w, r)
			defer open.Open()
			tries := filepath.Join(w.Endpoint().Dir(), "tries")
			w.Must(os.Mkdir(tries, 0o700))
			for i := range outboxes {
				name := place(w, byte(i+1), ".ops", ofKind(dialog, chain(fmt.Sprint(i), 1, 1, 900<<10)))
				w.Must(os.WriteFile(filepath.Join(tries, name), make([]byte, deaths), 0o600))
			}
			w.Serve(r)
			open.await(outboxes)
			w.Drop(rig.Hello(100, 0), chain("other", 1, 1, mib)...)
			w.Must(w.Dial().Close())
			w.AwaitJournal(r, strings.Repeat("x", mib))
		})
	}
}

// lineCounter is a log.
type lineCounter struct{ atomic.Int64 }

func (c *lineCounter) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

// D8
func TestFilesBehindAMissingOneAreSetAsideInLinearWork(t *testing.T) {
	perFile := func(files int) int {
		w := rig.New(t)
		for stamp := range uint64(files) {
			place(w, 1, ".ops", chain("a", stamp+2, 1, 0))
		}
		var setAside lineCounter
		r := w.Receiver(func(c *receiver.Config) { c.Logger = slog.New(slog.NewTextHandler(&setAside, nil)) })
		objects, _ := allocated(func() {
			w.Serve(r)
			w.Eventually("all are set aside", func() bool { return setAside.Load() == int64(files) })
		})
		w.WantJournal(r)
		w.Must(r.Close())
		return objects / files
	}
	if few, many := perFile(30), perFile(300); many > 2*few {
		t.Errorf("each of 30 files took %d allocations, and each of 300 took %d", few, many)
	}
}

// D7
func TestAnOperationThatIsPutOffIsReadAgainAlone(t *testing.T) {
	const tries = 30
	w := rig.New(t)
	r, locked := w.Receiver(), handoff.NewKind[string, uint64]("locked")
	var calls atomic.Int64
	receiver.Handle(r, locked, func(tx *receiver.Tx, line string) (uint64, error) {
		if calls.Add(1) <= 2*tries {
			return 0, handoff.Retry(time.Millisecond, nil)
		}
		return rig.WriteLine(tx, line)
	})
	crowdFolder(w)
	ops := chain("a", 1, 3000, 1024)
	ofKind(locked, ops[1500:1501])
	w.Drop(rig.Hello(1, 0), ops...)
	w.Serve(r)

	w.Eventually("it is put off", func() bool { return calls.Load() > 1 })
	objects, bytes := allocated(func() { w.Eventually("it is tried again", func() bool { return calls.Load() > tries }) })
	if objects/tries > crowdedFolder || bytes/tries > 256<<10 {
		t.Errorf("each try took %d allocations, of %d KiB", objects/tries, bytes/tries>>10)
	}
	w.Eventually("all have run once", func() bool { return len(w.Journal(r)) == len(ops) })
}

// D6
func TestConnectionsThatEndTogetherShareAListing(t *testing.T) {
	const connections = 100
	w := rig.New(t)
	crowdFolder(w)
	listing, _ := allocated(func() { w.Drops() })
	r := w.Start()
	objects, _ := allocated(func() {
		for range connections {
			w.Must(w.Connect(rig.Hello(0, 0)).Close())
			time.Sleep(5 * time.Millisecond)
		}
	})
	if objects > listing*connections/10 {
		t.Errorf("they took as many allocations as %d listings", objects/listing)
	}
	w.Drop(rig.Hello(1, 0), rig.Op("a", "a", 1, 0))
	w.Must(w.Dial().Close())
	w.AwaitJournal(r, "a")
}

// D7, R9: a transaction that meets a full disk puts off all its operations at once.
func TestAFullDiskSetsNoFileAside(t *testing.T) {
	w := rig.New(t)
	db := w.LimitedDB(256 << 10)
	r, counted := w.Receiver(func(c *receiver.Config) { c.DB = db }), handoff.NewKind[string, uint64]("counted")
	firstCalls := make(chan struct{}, 100)
	receiver.Handle(r, counted, func(tx *receiver.Tx, line string) (uint64, error) {
		firstCalls <- struct{}{}
		return rig.WriteLine(tx, strings.Repeat(line, 1024))
	})
	ops := chain("a", 1, 8, 1024)
	ofKind(counted, ops[:1])
	place(w, 1, ".ops", ops)
	w.Serve(r)
	for range 3 { // each try starts at the first operation
		rig.Receive(w, firstCalls)
	}
	if files := w.Drops(); files[0].Bad {
		t.Fatalf("the folder holds %v", files)
	}
}

// D8
func TestAGapThatIsFilledWhileAFileWaitsSetsNothingAside(t *testing.T) {
	w := rig.New(t)
	place(w, 1, ".ops", chain("a", 2, 1, 1))
	place(w, 1, ".ops", chain("a", 3, 1, 1))
	r := w.Receiver()
	gate := holdLock(w, r)
	w.Serve(r)
	w.Eventually("the first is being read", func() bool {
		tries, _ := os.ReadDir(filepath.Join(w.Endpoint().Dir(), "tries"))
		return len(tries) > 0
	})
	place(w, 1, ".ops", chain("a", 1, 1, 1))
	gate.Open()
	w.AwaitJournal(r, "x", "x", "x")
}
