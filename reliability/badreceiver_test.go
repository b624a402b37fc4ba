//go:build faults && linux

package reliability

import (
	"testing"

	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

// A dupe is a sender, in a process of its own, whose receiver misbehaves.
type dupe struct {
	*process
	t    *testing.T
	fake *rig.Fake
}

const dupeOps = 6

// deceive lets misbehave have its way with a sender. That must take no answer
// from it, and then deliver everything to a real receiver.
func deceive(pad int, misbehave func(dupe)) func(*testing.T) {
	return func(t *testing.T) {
		w := newWitness(t, app{Root: shortTempDir(t), Period: 20, Pad: pad}, 1)
		fake := worldAt(t, w.Root).Fake()
		s := w.sender(role{UpTo: dupeOps, Ahead: dupeOps})
		misbehave(dupe{s, t, fake})
		if peak := s.peakMiB(); w.answered(0) > 0 || peak >= memoryLimitMiB {
			t.Fatalf("the sender took %d answers and %d MiB", w.answered(0), peak)
		}
		fake.Close()
		r := w.receiver(role{})
		w.awaitAnswer(0, dupeOps)
		w.finish(dupeOps, r, s)
	}
}

// wantRefusal wants both the receiver and the app to hear of the fault.
func (d dupe) wantRefusal(p *rig.Peer, code string) {
	d.t.Helper()
	wantRefused(d.t, p, code)
	d.await("status", code)
}

// F5, F6, M7, S2.
func TestBadReceivers(t *testing.T) {
	t.Parallel()
	answer := func(id string) *wire.Result { return &wire.Result{ID: id, Status: wire.Accepted, Body: []byte{1}} }
	cases := map[string]func(*testing.T){
		"never accepting": deceive(0, func(d dupe) { d.await("status", wire.Timeout) }),
		"another name": deceive(0, func(d dupe) {
			d.wantRefusal(d.fake.Accept(func(m *wire.Welcome) { m.Name = "other" }), wire.WrongReceiver)
		}),
		"another version": deceive(0, func(d dupe) {
			d.wantRefusal(d.fake.Accept(func(m *wire.Welcome) { m.Version = 99 }), wire.UnsupportedVersion)
		}),
		"a stamp that would use up the rest": deceive(0, func(d dupe) {
			d.wantRefusal(d.fake.Accept(func(m *wire.Welcome) { m.Last = wire.MaxInt }), wire.BadMessage)
		}),
		"hanging up every time": deceive(0, func(d dupe) {
			for range 6 {
				d.fake.Accept().Close()
			}
			wantCalm(d.t, d.process)
		}),
		"no descriptors left": deceive(0, func(d dupe) {
			p := d.fake.Accept()
			d.command("files", 3)
			d.await("files")
			p.Close()
			d.await("status", "too many open files")
			wantCalm(d.t, d.process)
			d.command("files", 100)
		}),
	}
	for name, m := range map[string]wire.Message{
		"an answer to nothing": answer("stranger"),
		"an answer too soon":   answer(string(idOf(2))),
		"a request":            &wire.Lookup{ID: "a"},
	} {
		cases[name] = deceive(0, func(d dupe) {
			p := d.fake.Accept()
			rig.Next[*wire.Op](p)
			p.Send(m, answer(string(idOf(1))))
			d.wantRefusal(p, wire.BadMessage)
		})
	}
	for _, bad := range badBytes {
		cases[bad.name] = deceive(0, func(d dupe) {
			p := d.fake.Accept()
			rig.Next[*wire.Op](p)
			testenv.Must(d.t, rig.ErrOf(p.Write(bad.bytes)))
			d.wantRefusal(p, bad.code)
		})
	}
	for name, pad := range map[string]int{"never answering": 0, "never reading": 8 << 20} {
		cases[name] = deceive(pad, func(d dupe) {
			d.fake.Accept()
			d.await("status", "timeout")
		})
	}
	together(t, cases)
}
