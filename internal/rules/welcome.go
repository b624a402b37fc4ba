package rules

import (
	"errors"
	"fmt"

	"github.com/localhandoff/handoff/wire"
)

// maxLast is the highest welcome.last that leaves a sender enough stamps (S7).
const maxLast = maxClock + maxClock/2

// ErrBusy means that the receiver has closed the connection to make room for another (F10).
var ErrBusy = errors.New(wire.Busy)

// Hello opens a connection or a drop file (S5, S11).
func (s *State) Hello(from, to string) *wire.Hello {
	identity := s.Identity
	return &wire.Hello{Versions: []uint64{wire.Version}, From: from, To: to, Outbox: identity[:], Settled: s.Settled}
}

// CheckWelcome returns a connection's first message, if it is a welcome from the
// receiver called name (M7).
func CheckWelcome(name string, first wire.Message) (*wire.Welcome, error) {
	welcome, isWelcome := first.(*wire.Welcome)
	switch {
	case !isWelcome:
		return nil, unexpected("receiver", "sender", first)
	case welcome.Version != wire.Version:
		return nil, wire.Errorf(wire.UnsupportedVersion, "the receiver chose version %d, which was not offered", welcome.Version)
	case welcome.Name != name:
		return nil, wire.Errorf(wire.WrongReceiver, "%s answered in place of %s", welcome.Name, name)
	case welcome.Last > maxLast:
		return nil, wire.Errorf(wire.BadMessage, "no sender can have reached the stamp %d", welcome.Last)
	}
	return welcome, nil
}

// Welcome takes in what the receiver knows of the outbox (S7, S12). It reports a
// loss of which the outbox had not heard.
func (s *State) Welcome(welcome *wire.Welcome) (loss bool) {
	if welcome.Last > s.Last {
		s.Floor = max(s.Floor, welcome.Last)
	}
	if welcome.Lost <= s.Lost {
		return false
	}
	s.Lost = welcome.Lost
	s.LostUntold = true
	return true
}

// CheckResult returns a message that follows welcome, if it is a result (M7).
func CheckResult(message wire.Message) (*wire.Result, error) {
	result, isResult := message.(*wire.Result)
	if !isResult {
		return nil, unexpected("receiver", "sender", message)
	}
	return result, nil
}

// unexpected is the error for a message that is out of place. A peer's own error is
// passed on as text, since a *wire.Error would be sent back to it (F9).
func unexpected(peer, self string, message wire.Message) error {
	fault, isError := message.(*wire.Error)
	switch {
	case isError && fault.Code == wire.Busy:
		return fmt.Errorf("the %s said %w: %s", peer, ErrBusy, fault.Message)
	case isError:
		return fmt.Errorf("the %s said %s", peer, fault.Error())
	}
	return wire.Errorf(wire.BadMessage, "a %s does not take %s here", self, message.Type())
}
