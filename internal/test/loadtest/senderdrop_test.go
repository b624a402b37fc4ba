package loadtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/store/bolt"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/sender"
)

// dropped returns whether each operation in the sender's files is cancelled. None may be in two.
func dropped(w *rig.World) map[handoff.ID]bool {
	w.T.Helper()
	cancelled := map[handoff.ID]bool{}
	for _, f := range w.Drops() {
		if f.Bad {
			continue
		}
		_, ops := w.ReadDrop(f)
		for _, op := range ops {
			if _, twice := cancelled[handoff.ID(op.ID)]; twice {
				w.T.Fatalf("%s is in two files", op.ID)
			}
			cancelled[handoff.ID(op.ID)] = op.Cancel
		}
	}
	return cancelled
}

// D5
func TestCancellingRewritesEachPartOfABacklogOnlyAFewTimes(t *testing.T) {
	const backlog, cancels, seed = 2000, 60, 1
	w := rig.New(t)
	var lines []string
	for i := range backlog {
		lines = append(lines, fmt.Sprintf("%01024d", i))
	}
	s := w.Sender()
	ops, err := sender.EnqueueAll(w.Ctx, s, rig.Write, lines)
	w.Must(err)
	w.Must(s.Close())
	crowdFolder(w)

	chosen := rand.New(rand.NewPCG(seed, 0)).Perm(backlog)[:cancels]
	for half := range slices.Chunk(chosen, cancels/2) { // the second run goes by the first one's notes
		s = w.Sender()
		objects, bytes := allocated(func() {
			for _, i := range half {
				w.Must(s.Cancel(w.Ctx, ops[i].ID()))
			}
		})
		if objects/len(half) > crowdedFolder || bytes/len(half) > backlog<<10 {
			t.Errorf("each took %d allocations, of %d KiB", objects/len(half), bytes/len(half)>>10)
		}
		w.Must(s.Close())
	}

	inFiles := dropped(w)
	var kept []string
	for i, op := range ops {
		if cancelled, found := inFiles[op.ID()]; !found || cancelled != slices.Contains(chosen, i) {
			t.Fatalf("operation %d: in a file %v, cancelled %v", i, found, cancelled)
		}
		if !inFiles[op.ID()] {
			kept = append(kept, lines[i])
		}
	}
	w.AwaitJournal(w.Start(), kept...)
}

// D5: a crash can leave the old file beside its pieces, or pieces that the outbox has no notes of.
func TestCancellingReachesFilesThatTheOutboxHasNoNoteOf(t *testing.T) {
	w := rig.New(t)
	s := w.Sender()
	ops, err := sender.EnqueueAll(w.Ctx, s, rig.Write, []string{"a", "b", "c", "d"})
	w.Must(err)
	w.Must(s.Close())
	hello, inFile := w.ReadDrop(w.Drops()[0])
	w.Drop(hello, inFile[:3]...)
	w.Drop(hello, inFile[1:]...)

	s = w.Sender()
	for _, i := range []int{2, 3, 1} {
		w.Must(s.Cancel(w.Ctx, ops[i].ID()))
		for _, f := range w.Drops() {
			_, held := w.ReadDrop(f)
			for _, op := range held {
				if op.ID == string(ops[i].ID()) && !op.Cancel {
					t.Fatalf("%s can still run operation %d", f.Name, i)
				}
			}
		}
	}
}

// D5
func TestARestoredOutboxKeepsTheCancellationsInItsFiles(t *testing.T) {
	w := rig.New(t)
	s := w.Sender()
	ops, err := sender.EnqueueAll(w.Ctx, s, rig.Write, []string{"a", "b", "c"})
	w.Must(errors.Join(err, s.Close()))
	restore := w.Backup(w.OutboxPath())
	s = w.Sender()
	w.Must(errors.Join(s.Cancel(w.Ctx, ops[1].ID()), s.Close()))
	restore()
	w.Must(w.Sender().Close())
	if !dropped(w)[ops[1].ID()] {
		t.Fatal("it can run from its file")
	}
}

func launch(w *rig.World, line string) {
	s := w.Sender()
	w.Enqueue(s, line)
	w.Must(s.Close())
}

// D3
func TestAShortLivedSenderMergesItsFiles(t *testing.T) {
	for name, size := range map[string]int{"into one": 10, "into several": 400 << 10} {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t)
			var lines []string
			for i := range 36 {
				lines = append(lines, fmt.Sprint(i, strings.Repeat("x", size)))
				launch(w, lines[i])
			}
			if files, ops := len(w.Drops()), len(dropped(w)); files > 16 || ops != len(lines) {
				t.Fatalf("%d runs left %d operations in %d files", len(lines), ops, files)
			}
			w.AwaitJournal(w.Start(), lines...)
		})
	}
}

func TestNotesOfFinishedFilesDoNotPileUp(t *testing.T) {
	w := rig.New(t)
	metaRows := func() int {
		counts, err := bolt.Check(w.Ctx, w.OutboxPath())
		w.Must(err)
		return counts[slices.IndexFunc(counts, func(c bolt.Count) bool { return strings.HasSuffix(c.Bucket, ":meta") })].Rows
	}
	var rows []int
	for range 5 {
		launch(w, "x")
		rows = append(rows, metaRows())
		r := w.Start()
		w.Eventually("the file is finished", func() bool { return len(w.Drops()) == 0 })
		w.Must(r.Close())
	}
	if slices.Max(rows) != rows[0] {
		t.Fatalf("after each run the meta table had %v rows", rows)
	}
}

// D3
func TestAWaitingSenderSeldomListsACrowdedFolder(t *testing.T) {
	w := rig.New(t)
	crowdFolder(w)
	s := w.Sender()
	w.Enqueue(s, "a")
	w.Eventually("it is dropped", func() bool { return slices.ContainsFunc(w.Drops(), func(f endpoint.DropFile) bool { return !f.Bad }) })
	// It tries the receiver and the folder again at least twice.
	if objects, _ := allocated(func() { time.Sleep(4 * time.Second) }); objects > crowdedFolder {
		t.Errorf("waiting took %d allocations", objects)
	}
}
