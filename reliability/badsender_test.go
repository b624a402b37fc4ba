//go:build faults && linux

package reliability

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

const memoryLimitMiB = 256

func length(n int64) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }

func framed(content string) []byte { return append(length(int64(len(content))), content...) }

// badBytes is what neither side may take, at any point in a connection.
var badBytes = []struct {
	name, code string
	bytes      []byte
}{
	{"another protocol", wire.TooLarge, []byte("GET / HTTP/1.1\r\n\r\n")},
	{"garbage", wire.BadFrame, framed("\xff\x1c\x00garbage")},
	{"a huge length", wire.TooLarge, length(1<<32 - 1)},
	{"a length just over", wire.TooLarge, length(wire.MaxFrame + 1)},
	{"a zero length", wire.BadFrame, length(0)},
	{"a huge count of keys", wire.BadFrame, framed("\xbb\x00\x00\x00\x01\x00\x00\x00\x00")},
	{"deep nesting", wire.BadFrame, framed("\xa1\x61x" + strings.Repeat("\x81", 4000) + "\x00")},
	{"duplicate keys", wire.BadFrame, framed("\xa2\x64type\x62op\x64type\x62op")},
	{"invalid UTF-8", wire.BadFrame, framed("\xa2\x64type\x66result\x62id\x61\xff")},
	{"an unknown type", wire.UnknownType, framed("\xa1\x64type\x63who")},
	{"half a length and silence", wire.Timeout, []byte{0, 0}},
	{"half a frame and silence", wire.Timeout, framed("\xa1\x64type\x62op")[:8]},
}

// wantRefused reads up to the error that ends a connection.
func wantRefused(t *testing.T, p *rig.Peer, code string) {
	t.Helper()
	for {
		m, err := p.Message()
		testenv.Must(t, err)
		if fault, ok := m.(*wire.Error); ok {
			if fault.Code != code || fault.Message == "" {
				t.Fatalf("got %q; want the code %s and a reason", fault, code)
			}
			break
		}
	}
	if m, err := p.Message(); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("after the error came %v, %v", m, err)
	}
}

// A target is a receiver in a process of its own.
type target struct {
	*process
	root string
	ops  atomic.Int64
}

func newTarget(t *testing.T) *target {
	root := shortTempDir(t)
	return &target{process: newWitness(t, app{Root: root}, 0).receiver(role{}).await("ready"), root: root}
}

func worldAt(t *testing.T, root string) *rig.World {
	w := rig.New(t)
	w.Dir = root
	return w
}

func (v *target) op(pad int) *wire.Op {
	payload, err := wire.Marshal(work{N: 1, Pad: make([]byte, pad)}, wire.MaxPayload)
	check(err)
	return &wire.Op{ID: fmt.Sprint(v.ops.Add(1)), Kind: sharedKind.Name(), Payload: payload}
}

// wantService has a well-behaved sender get an operation through.
func (v *target) wantService(t *testing.T, pad int) {
	t.Helper()
	began := time.Now()
	p := worldAt(t, v.root).Connect(rig.Hello(0, 0))
	defer p.Close()
	p.Ask(v.op(pad), "accepted")
	t.Logf("an operation of %d bytes took %v", pad, time.Since(began))
}

func (v *target) wantSmall(t *testing.T) {
	t.Helper()
	peak := v.peakMiB()
	t.Logf("the receiver's peak was %d MiB", peak)
	if peak >= memoryLimitMiB {
		t.Errorf("that is over %d MiB", memoryLimitMiB)
	}
}

func (p *process) awaitRelease(idle use) {
	p.t.Helper()
	testenv.Eventually(p.t, "the connections' goroutines and descriptors are gone", func() bool {
		now := p.measure()
		return now.goroutines <= idle.goroutines && now.descriptors <= idle.descriptors
	})
}

// idle is what the receiver holds once it has served, and has no connection.
func (v *target) idle(t *testing.T) use {
	v.wantService(t, 0)
	return v.measure()
}

func TestBadSenders(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"bad frames":            badFramesToReceiver,
		"never reading":         senderNeverReads,
		"a thousand idle":       thousandIdleSenders,
		"no descriptors left":   receiverOutOfDescriptors,
		"sixty stalled":         func(t *testing.T) { sixtyStalled(t, wire.MaxPayload) },
		"sixty stalled at 1MiB": func(t *testing.T) { sixtyStalled(t, 1<<20) },
	})
}

// F5, F6, F9, F10, M4.
func badFramesToReceiver(t *testing.T) {
	v := newTarget(t)
	idle := v.idle(t)
	cases := map[string]func(*testing.T){
		"silence": func(t *testing.T) { wantRefused(t, worldAt(t, v.root).Dial(), wire.Timeout) },
		"an answer": func(t *testing.T) {
			p := worldAt(t, v.root).Connect(rig.Hello(0, 0))
			p.Send(&wire.Result{ID: "a", Status: wire.Accepted})
			wantRefused(t, p, wire.BadMessage)
		},
	}
	for _, bad := range badBytes {
		cases[bad.name+" first"] = func(t *testing.T) {
			p := worldAt(t, v.root).Dial()
			testenv.Must(t, rig.ErrOf(p.Write(bad.bytes)))
			wantRefused(t, p, bad.code)
		}
		cases[bad.name+" later"] = func(t *testing.T) {
			p := worldAt(t, v.root).Connect(rig.Hello(0, 0))
			p.Send(v.op(0))
			testenv.Must(t, rig.ErrOf(p.Write(bad.bytes)))
			p.Want("accepted")
			wantRefused(t, p, bad.code)
		}
	}
	together(t, cases)
	v.wantService(t, 0)
	v.awaitRelease(idle)
}

// M6, F10: the receiver stops reading, and then hangs up.
func senderNeverReads(t *testing.T) {
	v := newTarget(t)
	idle := v.idle(t)
	p := worldAt(t, v.root).Connect(rig.Hello(0, 0))
	frame, err := wire.Append(nil, &wire.Lookup{ID: "a"})
	testenv.Must(t, err)
	for frames := bytes.Repeat(frame, 1000); err == nil; {
		_, err = p.Write(frames)
	}
	if !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("writing ended with %v", err)
	}
	v.wantService(t, 0)
	v.wantSmall(t)
	v.awaitRelease(idle)
}

// F10: past the cap, the longest idle make room, whether or not they have said hello.
func thousandIdleSenders(t *testing.T) {
	const places = 512
	v := newTarget(t)
	idle, w := v.idle(t), worldAt(t, v.root)
	var greeted, silent []*rig.Peer
	for range 1000 {
		greeted = append(greeted, w.Connect(rig.Hello(0, 0)))
	}
	wantCalm(t, v.process)
	if open := v.measure().descriptors - idle.descriptors; open > places+1 {
		t.Errorf("the receiver has %d more descriptors open", open)
	}
	for range 1000 {
		silent = append(silent, w.Dial())
	}
	v.wantService(t, 0)
	for _, p := range greeted {
		wantRefused(t, p, wire.Busy)
	}
	wantRefused(t, silent[len(silent)-1], wire.Timeout)
	v.wantSmall(t)
	v.awaitRelease(idle)
}

func receiverOutOfDescriptors(t *testing.T) {
	v := newTarget(t)
	v.command("files", 40)
	v.await("files")
	idle, w := v.idle(t), worldAt(t, v.root)
	early := w.Connect(rig.Hello(0, 0))
	var crowd []*rig.Peer
	for range 60 {
		p := w.Dial()
		p.Send(rig.Hello(0, 0))
		crowd = append(crowd, p)
	}
	v.await("log", "too many open files")
	wantCalm(t, v.process)
	// The look that follows a change in the folders must outlast the shortage too.
	dropped := v.op(0)
	dropped.Stamp = 1
	w.Drop(rig.Hello(1, 0), dropped)
	v.await("log", "drop folder", "too many open files")
	early.Ask(v.op(0), "accepted")
	for _, p := range crowd {
		rig.Next[*wire.Welcome](p)
		p.Close()
	}
	early.Close()
	w.Eventually("the drop file is finished", func() bool { return len(w.Drops()) == 0 })
	v.wantService(t, 0)
	v.awaitRelease(idle)
}

// Each connection sends all of a frame but its last byte, as far as it is let.
func sixtyStalled(t *testing.T, frameSize int) {
	v := newTarget(t)
	w := worldAt(t, v.root)
	most := append(length(int64(frameSize)), make([]byte, frameSize-1)...)
	var stalled []*rig.Peer
	var writers sync.WaitGroup
	var taken, timedOut atomic.Int64
	for range 60 {
		stalled = append(stalled, w.Connect(rig.Hello(0, 0)))
	}
	for _, p := range stalled {
		writers.Go(func() {
			if _, err := p.Write(most); err == nil {
				taken.Add(1)
			}
			if m, _ := p.Message(); m != nil && m.(*wire.Error).Code == wire.Timeout {
				timedOut.Add(1)
			}
		})
	}
	testenv.Eventually(t, "some frames are nearly in", func() bool { return taken.Load() >= 2 })
	v.wantService(t, 0)
	if timedOut.Load() > 0 {
		t.Error("the small operation had to wait for a stalled connection to time out")
	}
	// The memory of those that time out goes to the next ones.
	first := taken.Load()
	testenv.Eventually(t, "stalled connections time out", func() bool {
		return timedOut.Load() >= int64(size(2, 12)) && taken.Load() >= min(2*first, 60)
	})
	v.wantService(t, 0)
	v.wantSmall(t)
	for _, p := range stalled {
		p.Close()
	}
	writers.Wait()
	v.wantService(t, wire.MaxPayload-100)
	v.wantSmall(t)
}
