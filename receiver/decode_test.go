package receiver_test

import (
	"sync/atomic"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
)

// onDecode is called each time that a watched payload is decoded.
var onDecode atomic.Pointer[func()]

type watched struct{}

func (*watched) UnmarshalCBOR([]byte) error {
	(*onDecode.Load())()
	return nil
}

func serveWatched(w *rig.World, decoding func()) *receiver.Receiver {
	onDecode.Store(&decoding)
	r := w.Receiver()
	receiver.Handle(r, handoff.NewKind[watched, uint64](misbehave.Name()), func(*receiver.Tx, watched) (uint64, error) { return 0, nil })
	return w.Serve(r)
}

func TestASlowDecoderHoldsUpNoOtherSender(t *testing.T) {
	w := rig.New(t)
	entered, release := make(chan struct{}), make(chan struct{})
	r := serveWatched(w, func() {
		close(entered)
		<-release
	})
	defer close(release)
	w.Connect(rig.Hello(1, 0)).Send(ofKind(misbehave, "slow", "", 1, 0))
	rig.Receive(w, entered)
	w.Connect(rig.Hello(2, 0)).Ask(rig.Op("a", "a", 1, 0), "accepted")
	w.WantJournal(r, "a")
}

// R4: a decoder that kills the process must not do so again once its operation has ended.
func TestAPayloadIsDecodedOnceAndNotForARepeat(t *testing.T) {
	for name, stamp := range map[string]uint64{"with a stamp": 1, "without": 0} {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t)
			var decodes atomic.Int32
			serveWatched(w, func() { decodes.Add(1) })
			op := ofKind(misbehave, "a", "", stamp, 0)
			peer := w.Connect(rig.Hello(1, 0))
			peer.Ask(op, "accepted")
			peer.Ask(op, "accepted replayed")
			w.Connect(rig.Hello(1, 0)).Ask(op, "accepted replayed")
			if got := decodes.Load(); got != 1 {
				t.Fatalf("it was decoded %d times", got)
			}
		})
	}
}
