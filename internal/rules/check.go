package rules

import (
	"errors"
	"fmt"
	"slices"

	"github.com/localhandoff/handoff/wire"
)

// This file says which messages each side takes, at which point of a connection.

// maxLast is the highest welcome.last that leaves a sender enough stamps (S7).
const maxLast = maxClock + maxClock/2

// ErrBusy means that the receiver has closed the connection to make room for another (F10).
var ErrBusy = errors.New(wire.Busy)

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
