package loadtest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/wire"
)

// allocated counts what the process allocates during fn. Listing a folder allocates
// objects for each name, and reading a file allocates its bytes.
func allocated(fn func()) (objects, bytes int) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return int(after.Mallocs - before.Mallocs), int(after.TotalAlloc - before.TotalAlloc)
}

func liveBytes() int {
	runtime.GC()
	runtime.GC() // a sync.Pool keeps its contents through one collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

var dialog = handoff.NewKind[string, uint64]("dialog")

// dialogs are the calls of an external handler, which last until the gate opens.
type dialogs struct {
	*rig.Gate
	w     *rig.World
	shown atomic.Int64
}

func handleDialogs(w *rig.World, r *receiver.Receiver) *dialogs {
	d := &dialogs{Gate: w.Gate(), w: w}
	receiver.HandleExternal(r, dialog, func(context.Context, receiver.Call, string) (uint64, error) {
		d.shown.Add(1)
		d.Pass()
		return 0, nil
	})
	return d
}

func (d *dialogs) await(count int) {
	d.w.T.Helper()
	d.w.Eventually("the dialogs are open", func() bool { return d.shown.Load() == int64(count) })
}

// chain returns operations with the stamps from first on, each of which follows the one before.
func chain(name string, first uint64, count, size int) (ops []*wire.Op) {
	for stamp := first; len(ops) < count; stamp++ {
		ops = append(ops, rig.Op(fmt.Sprint(name, "/", stamp), strings.Repeat("x", size), stamp, stamp-1))
	}
	return ops
}

func ofKind(kind handoff.Kind[string, uint64], ops []*wire.Op) []*wire.Op {
	for _, op := range ops {
		op.Kind = kind.Name()
	}
	return ops
}

func framesOf(w *rig.World, ops []*wire.Op) (frames []byte) {
	for _, op := range ops {
		var err error
		frames, err = wire.Append(frames, op)
		w.Must(err)
	}
	return frames
}

// writeInBackground is for more than the receiver will read.
func writeInBackground(p *rig.Peer, frames []byte) {
	go func() { _, _ = p.Write(frames) }()
}

func dropDir(w *rig.World) string { return filepath.Join(w.Endpoint().Dir(), "drop") }

// place is like [rig.World.Drop], without the syncs. It returns the file's name.
func place(w *rig.World, outbox byte, suffix string, ops []*wire.Op) string {
	hello := rig.Hello(outbox, 0)
	data, err := wire.Append(nil, hello)
	w.Must(err)
	data = append(data, framesOf(w, ops)...)
	sum := sha256.Sum256(data)
	name := fmt.Sprintf("%x-%016d-%x%s", hello.Outbox, ops[0].Stamp, sum[:16], suffix)
	w.Must(os.MkdirAll(dropDir(w), 0o700))
	w.Must(os.WriteFile(filepath.Join(dropDir(w), name), data, 0o600))
	return name
}

// crowdedFolder is the number of files that [crowdFolder] leaves.
const crowdedFolder = 2000

// crowdFolder leaves files of another outbox, which the receiver has set aside.
func crowdFolder(w *rig.World) {
	for stamp := range uint64(crowdedFolder) {
		place(w, 255, ".bad", chain("other", stamp+1, 1, 0))
	}
}
