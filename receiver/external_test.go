package receiver_test

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/wire"
)

var printPage = handoff.NewKind[string, int]("print")

// A printer is an external handler that returns what the test tells it to.
type printer struct {
	*receiver.Receiver
	w       *rig.World
	calls   chan receiver.Call
	returns chan error
}

var errPanic = errors.New("panic, please")

func startPrinter(w *rig.World) *printer {
	p := &printer{w.Receiver(), w, make(chan receiver.Call, 8), make(chan error)}
	receiver.HandleExternal(p.Receiver, printPage, func(ctx context.Context, call receiver.Call, _ string) (int, error) {
		p.calls <- call
		select {
		case err := <-p.returns:
			if errors.Is(err, errPanic) {
				panic(err)
			}
			return call.Attempt, err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	})
	w.Serve(p.Receiver)
	return p
}

// call sends op until the handler is called for it, and leaves the handler waiting.
func (p *printer) call(peer *rig.Peer, op *wire.Op, attempt int) (receiver.Call, <-chan *wire.Result) {
	p.w.T.Helper()
	for {
		peer.Send(op)
		answer := make(chan *wire.Result, 1)
		go func() {
			m, _ := peer.Message()
			result, _ := m.(*wire.Result)
			answer <- result
		}()
		select {
		case call := <-p.calls:
			if call.Attempt != attempt {
				p.w.T.Fatalf("this is attempt %d; want %d", call.Attempt, attempt)
			}
			return call, answer
		case result := <-answer:
			if result == nil || result.Status != wire.Retry {
				p.w.T.Fatalf("got %+v; want a call", result)
			}
			<-p.w.Soon().Done()
		}
	}
}

// run has the handler called for op and return err, and gives the call's key.
func (p *printer) run(peer *rig.Peer, op *wire.Op, attempt int, err error, want string) string {
	p.w.T.Helper()
	call, answer := p.call(peer, op, attempt)
	p.returns <- err
	if got := rig.Describe(rig.Receive(p.w, answer)); got != want {
		p.w.T.Fatalf("got %q; want %q", got, want)
	}
	return call.Key
}

// interrupt leaves a start standing for op, with the receiver closed.
func interrupt(w *rig.World, op *wire.Op) (key string) {
	p := startPrinter(w)
	call, _ := p.call(w.Connect(rig.Hello(1, 0)), op, 1)
	w.Must(p.Close())
	return call.Key
}

// R1, R16
func TestARunningExternalHandlerHoldsUpOnlyItsOwnOperation(t *testing.T) {
	w := rig.New(t)
	p, op := startPrinter(w), ofKind(printPage, "a", "a", 1, 0)
	_, answer := p.call(w.Connect(rig.Hello(1, 0)), op, 1)
	same := w.Connect(rig.Hello(1, 0))
	same.Ask(op, "in-progress")
	same.Ask(ofKind(printPage, "a", "other", 9, 8), "in-progress")
	same.Ask(&wire.Lookup{ID: "a"}, "in-progress")
	same.Ask(rig.Op("b", "b", 2, 1), "blocked")
	w.Connect(rig.Hello(2, 0)).Ask(rig.Op("c", "c", 1, 0), "accepted")
	p.returns <- nil
	if result := rig.Receive(w, answer); rig.Describe(result) != "accepted" {
		t.Fatalf("got %+v", result)
	}
	same.Ask(op, "accepted replayed")
	same.Ask(rig.Op("b", "b", 2, 1), "accepted")
	same.Ask(edited(ofKind(printPage, "d", "d", 3, 2), func(op *wire.Op) { op.Resource = "r" }), "rejected unsupported")
}

// X2, X5
func TestRetryTakesBackOnlyItsOwnStart(t *testing.T) {
	w := rig.New(t)
	p, peer, op := startPrinter(w), w.Connect(rig.Hello(1, 0)), ofKind(printPage, "a", "a", 1, 0)
	notNow := handoff.Retry(0, nil)
	keys := map[string]bool{p.run(peer, op, 1, notNow, "retry"): true}
	peer.Ask(&wire.Lookup{ID: "a"}, "unknown")
	keys[p.run(peer, op, 1, errPanic, "retry")] = true
	keys[p.run(peer, op, 2, notNow, "retry")] = true
	peer.Ask(&wire.Lookup{ID: "a"}, "in-progress")
	keys[p.run(peer, op, 2, nil, "accepted")] = true
	if len(keys) != 1 {
		t.Fatalf("one operation had the keys %v", keys)
	}

	op = ofKind(printPage, "b", "b", 2, 1)
	if key := p.run(peer, op, 1, notNow, "retry"); keys[key] || !regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(key) {
		t.Fatalf("another operation has the key %q", key)
	}
	op.Cancel = true
	peer.Ask(op, "rejected cancelled")
	p.run(peer, ofKind(printPage, "c", "c", 3, 2), 1, handoff.Reject("jam", ""), "rejected jam")
}

// X1, X3, X5, P3
func TestAStartOutlastsShutdownPruningAndCancel(t *testing.T) {
	w := rig.New(t)
	op := ofKind(printPage, "a", "a", 5, 0)
	key := interrupt(w, op)
	w.AgeReceiver(4)
	p := startPrinter(w)
	w.Connect(rig.Hello(0, 0)).Ask(ofKind(printPage, "a", "other", 0, 0), "mismatch")
	peer := w.Connect(rig.Hello(2, 0))
	peer.Ask(rig.Op("b", "b", 9, 0), "accepted")
	op.Stamp, op.Cancel, op.Deadline = 7, true, new(uint64(1)) // stale too
	if again := p.run(peer, op, 2, nil, "accepted"); again != key {
		t.Fatalf("the key changed from %s to %s", key, again)
	}
}

// X5
func TestAnIDThatIsUsedAgainAfterPruningGetsANewKey(t *testing.T) {
	w := rig.New(t)
	p := startPrinter(w)
	key := p.run(w.Connect(rig.Hello(1, 0)), ofKind(printPage, "a", "a", 1, 0), 1, nil, "accepted")
	w.Connect(rig.Hello(1, 1))
	w.Must(p.Close())
	w.AgeReceiver(4)
	if startPrinter(w).run(w.Connect(rig.Hello(1, 1)), ofKind(printPage, "a", "a", 2, 0), 1, nil, "accepted") == key {
		t.Fatal("a new operation got the old one's key")
	}
}

// X4
func TestAnExternalHandlerThatKeepsFailingIsForgotten(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	p, peer, op := startPrinter(w), w.Connect(rig.Hello(1, 0)), ofKind(printPage, "a", "a", 1, 0)
	p.run(peer, op, 1, errors.New("no paper"), "retry")
	p.run(peer, op, 2, errPanic, "retry")
	p.run(peer, op, 3, errors.New("no paper"), "forgotten failed")
	peer.Ask(op, "forgotten failed replayed")
	peer.Ask(rig.Op("b", "b", 2, 1), "accepted")
}

// X4
func TestAStartWhoseHandlerIsGoneIsForgotten(t *testing.T) {
	w := rig.New(t)
	op := ofKind(printPage, "a", "a", 1, 0)
	interrupt(w, op)
	w.Start()
	w.Connect(rig.Hello(1, 0)).Ask(op, "forgotten unknown-kind")
}

func TestAnExternalSuccessIsStoredDuringShutdownAndWithNobodyListening(t *testing.T) {
	w := rig.New(t)
	r, gate, op := w.Receiver(), w.Gate(), ofKind(printPage, "a", "a", 1, 0)
	receiver.HandleExternal(r, printPage, func(ctx context.Context, _ receiver.Call, _ string) (int, error) {
		gate.Pass()
		<-ctx.Done()
		return 1, nil
	})
	w.Serve(r)
	peer := w.Connect(rig.Hello(1, 0))
	peer.Send(op)
	gate.Reached()
	gate.Open()
	w.Must(peer.Close())
	w.Must(r.Close())
	w.Start()
	w.Connect(rig.Hello(1, 0)).Ask(op, "accepted replayed")
}

func TestLargePayloadsWaitForOtherExternalHandlersBeforeTheyStart(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	p, large := startPrinter(w), strings.Repeat("x", wire.MaxPayload-100)
	_, first := p.call(w.Connect(rig.Hello(0, 0)), ofKind(printPage, "a", large, 0, 0), 1)
	_, second := p.call(w.Connect(rig.Hello(0, 0)), ofKind(printPage, "b", large, 0, 0), 1)
	peer, third := w.Connect(rig.Hello(0, 0)), ofKind(printPage, "c", large, 0, 0)
	peer.Ask(third, "retry")
	peer.Ask(&wire.Lookup{ID: "c"}, "unknown")
	peer.Ask(rig.Op("not external", large, 0, 0), "accepted")
	_, small := p.call(w.Connect(rig.Hello(0, 0)), ofKind(printPage, "small", "", 0, 0), 1)
	for range 3 {
		p.returns <- nil
	}
	for _, answer := range []<-chan *wire.Result{first, second, small} {
		rig.Receive(w, answer)
	}
	p.run(peer, third, 1, nil, "accepted")
}
