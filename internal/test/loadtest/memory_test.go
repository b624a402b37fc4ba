package loadtest

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

const mib = 1 << 20

func TestLargePayloadsOfExternalHandlersStayInTheirBudget(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	open := handleDialogs(w, r)
	w.Serve(r)
	defer open.Open()
	before := liveBytes()
	for i := range 8 {
		p, op := w.Connect(rig.Hello(byte(i+1), 0)), ofKind(dialog, chain(fmt.Sprint(i), 1, 1, wire.MaxPayload-100))[0]
		if i >= 2 {
			p.Ask(op, "retry")
			continue
		}
		p.Send(op)
		open.await(i + 1)
	}
	// Each of the two that run has its frame, and the value decoded from that.
	if held := (liveBytes() - before) / mib; held > 2*32+8 {
		t.Errorf("the receiver holds %d MiB", held)
	}
	for i := range 3 {
		w.Connect(rig.Hello(byte(100+i), 0)).Ask(chain(fmt.Sprint("other", i), 1, 1, wire.MaxPayload-100)[0], "accepted")
	}
}

func TestWhatIsReadAheadBehindExternalHandlersIsBounded(t *testing.T) {
	const senders = 40
	w := rig.New(t)
	r := w.Receiver()
	open := handleDialogs(w, r)
	w.Serve(r)
	defer open.Open()
	behind := framesOf(w, chain("behind", 2, 100, 32<<10))
	before := liveBytes()
	for i := range senders {
		p := w.Connect(rig.Hello(byte(i+1), 0))
		p.Send(ofKind(dialog, chain(fmt.Sprint(i), 1, 1, 512<<10))[0])
		writeInBackground(p, behind)
	}
	open.await(senders)
	w.Connect(rig.Hello(100, 0)).Ask(chain("other", 1, 1, mib)[0], "accepted")
	// The dialogs' own payloads take 40 MiB with their decoded values.
	if held := (liveBytes() - before) / mib; held > 40+30 {
		t.Errorf("the receiver holds %d MiB", held)
	}
	runtime.KeepAlive(behind)
}

// heapInMemory is the part of the heap that the system has not been given back.
func heapInMemory() (bytes int) {
	parts := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/unused:bytes"}, {Name: "/memory/classes/heap/free:bytes"}}
	metrics.Read(parts)
	for _, part := range parts {
		bytes += int(part.Value.Uint64())
	}
	return bytes
}

func TestMemoryIsGivenBackAfterABurst(t *testing.T) {
	w := rig.New(t)
	w.Start()
	s := w.Sender()
	before := liveBytes()
	w.Must(rig.ErrOf(sender.EnqueueAll(w.Ctx, s, rig.Write, slices.Repeat([]string{strings.Repeat("x", 1024)}, 30_000))))
	w.Must(s.Flush(w.Ctx))
	w.Eventually("the heap is small again", func() bool { return heapInMemory() < before+8*mib })
	wantStoreOutOfMemory(w)
}
