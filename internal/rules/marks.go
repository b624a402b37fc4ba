package rules

import (
	"slices"

	"github.com/localhandoff/handoff/wire"
)

// Marks are what the receiver keeps for ever about one outbox. SPEC.md calls
// them its row. Each number only rises (R13).
type Marks struct {
	Last    uint64 // the highest stamp given a final answer
	Settled uint64 // the sender has stored the answers up to here
	Pruned  uint64 // the highest stamp whose record was pruned or lost
	Lost    uint64 // the answers up to here were lost with an earlier store
}

// CheckHello returns the first message of a connection or drop file, if it is a
// hello that the receiver called name can take (M3, M4, V1).
func CheckHello(name string, first wire.Message) (*wire.Hello, error) {
	hello, isHello := first.(*wire.Hello)
	switch {
	case !isHello:
		return nil, wire.Errorf(wire.BadMessage, "the first message must be hello, not %s", first.Type())
	case !slices.Contains(hello.Versions, wire.Version):
		return nil, wire.Errorf(wire.UnsupportedVersion, "%s speaks only version %d", name, wire.Version)
	case hello.To != name:
		return nil, wire.Errorf(wire.WrongReceiver, "this is %s, not %s", name, hello.To)
	}
	return hello, nil
}

// ShowsLoss reports whether hello.settled covers an answer that this store does not know it gave (P5).
func (m *Marks) ShowsLoss(settled uint64) bool { return settled > m.Last }

// Greet applies hello.settled (P1, P5), and reports whether that shows a loss.
func (m *Marks) Greet(settled uint64) (loss bool) {
	loss = m.ShowsLoss(settled)
	if loss {
		m.Lost = settled
		m.Pruned = settled
		m.Last = settled
	}
	m.Settle(settled)
	return loss
}

// Settle notes that the sender has stored the answers up to a stamp (P1).
func (m *Marks) Settle(upTo uint64) { m.Settled = max(m.Settled, upTo) }

// Prune notes that a record which lists the stamp is being removed (P4).
func (m *Marks) Prune(stamp uint64) { m.Pruned = max(m.Pruned, stamp) }

// CheckRequest reports why a message that follows hello must be refused (M4, P2).
// hasOutbox says whether the hello named one, and marks are that outbox's.
func CheckRequest(request wire.Message, hasOutbox bool, marks Marks) error {
	switch request := request.(type) {
	case *wire.Op:
		if request.Stamp != 0 && !hasOutbox {
			return wire.Errorf(wire.BadMessage, "a stamp needs an outbox in hello")
		}
	case *wire.Settle:
		if !hasOutbox {
			return wire.Errorf(wire.BadMessage, "settle needs an outbox in hello")
		}
		if request.UpTo > marks.Last {
			return wire.Errorf(wire.BadSettle, "cannot settle up to %d: the last stamp answered is %d", request.UpTo, marks.Last)
		}
	case *wire.Lookup:
	default:
		return unexpected("sender", "receiver", request)
	}
	return nil
}
