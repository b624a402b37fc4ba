package loadtest

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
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

func TestAnExternalHandlerThatEndsLeavesItsRoom(t *testing.T) {
	w := rig.New(t)
	r, quick := w.Receiver(), handoff.NewKind[string, uint64]("quick")
	open := handleDialogs(w, r)
	receiver.HandleExternal(r, quick, func(context.Context, receiver.Call, string) (uint64, error) { return 0, nil })
	w.Serve(r)
	defer open.Open()
	w.Connect(rig.Hello(1, 0)).Send(ofKind(dialog, chain("a", 1, 1, 13*mib))[0])
	open.await(1)
	p := w.Connect(rig.Hello(2, 0))
	for _, op := range ofKind(quick, chain("b", 1, 2, 13*mib)) {
		p.Ask(op, "accepted")
	}
}

func TestTinyOperationsStayInTheBudget(t *testing.T) {
	const senders = 100
	w := rig.New(t)
	gate := holdLock(w, w.Start())
	defer gate.Open()
	frames := framesOf(w, chain("a", 1, 10_000, 0))
	before := liveBytes()
	for i := range senders {
		writeInBackground(w.Connect(rig.Hello(byte(i+1), 0)), frames)
	}
	time.Sleep(time.Second) // for it to read all that it will
	if held, stated := liveBytes()-before, senders*192<<10+12*mib; held > stated*5/4 {
		t.Errorf("the receiver holds %d MiB, and its limits add up to %d", held/mib, stated/mib)
	}
	runtime.KeepAlive(frames)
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
