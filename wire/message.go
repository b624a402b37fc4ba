// Package wire is the Handoff protocol as bytes: frames, messages, limits and
// the encoding of payloads. It touches no socket, clock or disk. Apps do not
// need it; tools and test suites do. SPEC.md defines what it implements.
package wire

import (
	"errors"
	"fmt"
)

// A Message is a *[Hello], *[Welcome], *[Op], *[Lookup], *[Settle], *[Result]
// or *[Error]. In each, an optional field is absent when it has its zero value.
type Message interface {
	// Type returns the message's "type" field.
	Type() string
	check() error
}

// Hello opens a connection or a drop file.
type Hello struct {
	Versions []uint64 `cbor:"versions"`
	From     string   `cbor:"from"`
	To       string   `cbor:"to"`
	Outbox   []byte   `cbor:"outbox,omitempty"` // 16 bytes
	Settled  uint64   `cbor:"settled,omitempty"`
}

// Welcome answers a [Hello].
type Welcome struct {
	Version   uint64   `cbor:"version"`
	Name      string   `cbor:"name"`
	Retention uint64   `cbor:"retention"` // seconds
	Kinds     []string `cbor:"kinds"`
	Last      uint64   `cbor:"last,omitempty"`
	Lost      uint64   `cbor:"lost,omitempty"`
}

// Op asks for an operation to be decided.
type Op struct {
	ID        string   `cbor:"id"`
	Kind      string   `cbor:"kind"`
	Payload   []byte   `cbor:"payload"` // one CBOR item
	Stamp     uint64   `cbor:"stamp,omitempty"`
	After     uint64   `cbor:"after,omitempty"`
	Resource  string   `cbor:"resource,omitempty"`
	IfVersion *uint64  `cbor:"if_version,omitempty"`
	Deadline  *uint64  `cbor:"deadline,omitempty"` // Unix milliseconds
	Cancel    bool     `cbor:"cancel,omitempty"`
	Requires  []string `cbor:"requires,omitempty"`
}

// Lookup asks for the stored result of an operation, and runs nothing.
type Lookup struct {
	ID string `cbor:"id"`
}

// Settle says that the answers to all stamps up to UpTo are durably stored.
type Settle struct {
	UpTo uint64 `cbor:"upto"`
}

// Result answers an [Op] or a [Lookup].
type Result struct {
	ID       string  `cbor:"id"`
	Status   Status  `cbor:"status"`
	Body     []byte  `cbor:"body,omitempty"` // one CBOR item
	Code     string  `cbor:"code,omitempty"`
	Message  string  `cbor:"message,omitempty"`
	Version  *uint64 `cbor:"version,omitempty"`
	Replayed bool    `cbor:"replayed,omitempty"`
	Wait     uint64  `cbor:"wait,omitempty"` // milliseconds
}

// DecodeBody decodes the body as [Unmarshal] does. An absent or null body leaves v as it is.
func (m *Result) DecodeBody(v any) error {
	if len(m.Body) == 0 || isNull(m.Body) {
		return nil
	}
	return Unmarshal(m.Body, v)
}

// Error is the last message of a connection that went wrong. It is also the Go
// error for a frame that breaks the protocol, ready to be sent back.
type Error struct {
	Code    string `cbor:"code"`
	Message string `cbor:"message"`
}

// A Status says what became of an operation.
type Status string

// The statuses. The first four are final.
const (
	Accepted   Status = "accepted"
	Rejected   Status = "rejected"
	Mismatch   Status = "mismatch"
	Forgotten  Status = "forgotten"
	InProgress Status = "in-progress"
	Blocked    Status = "blocked"
	Retry      Status = "retry"
	Unknown    Status = "unknown"
)

// Final reports whether the status ends its operation. One that this version
// does not know does not.
func (s Status) Final() bool {
	return s == Accepted || s == Rejected || s == Mismatch || s == Forgotten
}

// The codes of an [Error].
const (
	BadFrame           = "bad-frame"
	TooLarge           = "too-large"
	BadMessage         = "bad-message"
	UnknownType        = "unknown-type"
	UnsupportedVersion = "unsupported-version"
	WrongReceiver      = "wrong-receiver"
	BadSettle          = "bad-settle"
	Timeout            = "timeout"
	Unavailable        = "unavailable"
	Busy               = "busy"
)

// Errorf returns an [Error] whose message fits the protocol's limit.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Code: code, Message: Clip(fmt.Sprintf(format, args...), MaxMessage)}
}

func (m *Error) Error() string { return m.Code + ": " + m.Message }

// Type returns "hello".
func (*Hello) Type() string { return "hello" }

// Type returns "welcome".
func (*Welcome) Type() string { return "welcome" }

// Type returns "op".
func (*Op) Type() string { return "op" }

// Type returns "lookup".
func (*Lookup) Type() string { return "lookup" }

// Type returns "settle".
func (*Settle) Type() string { return "settle" }

// Type returns "result".
func (*Result) Type() string { return "result" }

// Type returns "error".
func (*Error) Type() string { return "error" }

// Check reports why m may not be sent.
func Check(m Message) error { return m.check() }

func (m *Hello) check() error {
	switch {
	case len(m.Versions) == 0:
		return errors.New("versions is empty")
	case m.Outbox != nil && len(m.Outbox) != 16:
		return fmt.Errorf("outbox is %d bytes long, and must be 16", len(m.Outbox))
	case m.Outbox == nil && m.Settled != 0:
		return errors.New("settled needs an outbox")
	}
	return firstOf(CheckName(m.From), CheckName(m.To), checkInts(m.Settled), checkInts(m.Versions...))
}

func (m *Welcome) check() error {
	return firstOf(CheckName(m.Name), checkInts(m.Version, m.Retention, m.Last, m.Lost))
}

func (m *Op) check() error {
	switch {
	case m.After != 0 && m.After >= m.Stamp:
		return errors.New("after needs a stamp above it")
	case m.Resource == "" && m.IfVersion != nil:
		return errors.New("if_version needs a resource")
	case m.Resource != "":
		if err := CheckText("resource", m.Resource); err != nil {
			return err
		}
	}
	return firstOf(CheckText("id", m.ID), CheckText("kind", m.Kind), checkSize("payload", len(m.Payload), MaxPayload),
		checkInts(m.Stamp, orZero(m.IfVersion), orZero(m.Deadline)))
}

func (m *Lookup) check() error { return CheckText("id", m.ID) }

func (m *Settle) check() error { return checkInts(m.UpTo) }

func (m *Result) check() error {
	return firstOf(CheckText("id", m.ID), checkSize("body", len(m.Body), MaxBody), checkSize("code", len(m.Code), MaxText),
		checkSize("message", len(m.Message), MaxMessage), checkInts(orZero(m.Version), m.Wait))
}

// An error says why its connection ends, which is worth hearing whatever its length.
func (*Error) check() error { return nil }

func firstOf(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func orZero(p *uint64) uint64 {
	if p == nil {
		return 0
	}
	return *p
}
