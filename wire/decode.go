package wire

import (
	"errors"
	"sync"
)

// fields holds the undecoded value of each key that any message has. A key is
// only looked at by the types that define it, so to the others it is unknown.
type fields struct {
	Type      item `cbor:"type"`
	ID        item `cbor:"id"`
	Kind      item `cbor:"kind"`
	Payload   item `cbor:"payload"`
	Stamp     item `cbor:"stamp"`
	After     item `cbor:"after"`
	Resource  item `cbor:"resource"`
	IfVersion item `cbor:"if_version"`
	Deadline  item `cbor:"deadline"`
	Cancel    item `cbor:"cancel"`
	Requires  item `cbor:"requires"`
	Status    item `cbor:"status"`
	Body      item `cbor:"body"`
	Code      item `cbor:"code"`
	Message   item `cbor:"message"`
	Version   item `cbor:"version"`
	Replayed  item `cbor:"replayed"`
	Wait      item `cbor:"wait"`
	UpTo      item `cbor:"upto"`
	Versions  item `cbor:"versions"`
	From      item `cbor:"from"`
	To        item `cbor:"to"`
	Outbox    item `cbor:"outbox"`
	Settled   item `cbor:"settled"`
	Name      item `cbor:"name"`
	Retention item `cbor:"retention"`
	Kinds     item `cbor:"kinds"`
	Last      item `cbor:"last"`
	Lost      item `cbor:"lost"`

	err    error  // about the first value that was missing or of the wrong type
	common string // the last kind read, which the next frame usually repeats
}

// fieldsPool spares each frame the allocation of some 700 bytes. docs/performance.md has what that gains.
var fieldsPool = sync.Pool{New: func() any { return new(fields) }}

// Decode reads the message in a frame, given without its length. The message
// shares memory with frame. Any error is an *[Error].
func Decode(frame []byte) (Message, error) {
	f := fieldsPool.Get().(*fields)
	defer func() {
		*f = fields{common: f.common}
		fieldsPool.Put(f)
	}()
	if err := f.split(frame); err != nil {
		return nil, Errorf(BadFrame, "%v", err)
	}
	var m Message
	switch name := f.utf8("type", f.need("type", f.Type)); string(name) {
	case "op":
		m = new(Op)
	case "result":
		m = new(Result)
	case "settle":
		m = new(Settle)
	case "lookup":
		m = new(Lookup)
	case "hello":
		m = new(Hello)
	case "welcome":
		m = new(Welcome)
	case "error":
		m = new(Error)
	default:
		if f.err != nil {
			return nil, f.err
		}
		return nil, Errorf(UnknownType, "unknown message type %.60q", name)
	}
	m.read(f)
	if f.err != nil {
		return nil, f.err
	}
	if err := m.check(); err != nil {
		return nil, Errorf(BadMessage, "%s: %v", m.Type(), err)
	}
	return m, nil
}

func (f *fields) split(frame []byte) error {
	if len(frame) == 0 || frame[0]>>5 != majorMap {
		return errors.New("a frame must hold one CBOR map")
	}
	if strictMessage.Unmarshal(frame, f) == nil {
		return nil
	}
	// There may be unknown keys. A struct would let those be integers.
	var all map[string]item
	if err := lenientMessage.Unmarshal(frame, &all); err != nil {
		return err
	}
	return lenientMessage.Unmarshal(frame, f)
}

func (m *Hello) read(f *fields) {
	for _, v := range f.array("versions", f.need("versions", f.Versions)) {
		m.Versions = append(m.Versions, f.uint("versions", v))
	}
	m.From = f.text("from", f.need("from", f.From))
	m.To = f.text("to", f.need("to", f.To))
	m.Outbox = f.bytes("outbox", f.Outbox)
	m.Settled = f.uint("settled", f.Settled)
}

func (m *Welcome) read(f *fields) {
	m.Version = f.uint("version", f.need("version", f.Version))
	m.Name = f.text("name", f.need("name", f.Name))
	m.Retention = f.uint("retention", f.need("retention", f.Retention))
	m.Kinds = f.texts("kinds", f.need("kinds", f.Kinds))
	m.Last = f.uint("last", f.Last)
	m.Lost = f.uint("lost", f.Lost)
}

func (m *Op) read(f *fields) {
	m.ID = f.text("id", f.need("id", f.ID))
	m.Kind = f.commonText("kind", f.need("kind", f.Kind))
	m.Payload = f.bytes("payload", f.need("payload", f.Payload))
	m.Stamp = f.uint("stamp", f.Stamp)
	m.After = f.uint("after", f.After)
	m.Resource = f.text("resource", f.Resource)
	m.IfVersion = f.optionalUint("if_version", f.IfVersion)
	m.Deadline = f.optionalUint("deadline", f.Deadline)
	m.Cancel = f.bool("cancel", f.Cancel)
	m.Requires = f.texts("requires", f.Requires)
	switch {
	case f.Stamp != nil && m.Stamp == 0:
		f.fail("stamp", "at least 1")
	case f.Resource != nil && m.Resource == "":
		f.fail("resource", "at least 1 byte long")
	case f.Requires != nil && m.Requires == nil:
		f.fail("requires", "at least 1 item long")
	}
}

func (m *Lookup) read(f *fields) { m.ID = f.text("id", f.need("id", f.ID)) }

func (m *Settle) read(f *fields) { m.UpTo = f.uint("upto", f.need("upto", f.UpTo)) }

func (m *Result) read(f *fields) {
	m.ID = f.text("id", f.need("id", f.ID))
	m.Status = Accepted
	if string(f.utf8("status", f.need("status", f.Status))) != string(Accepted) {
		m.Status = Status(f.text("status", f.Status))
	}
	m.Body = f.bytes("body", f.Body)
	m.Code = f.text("code", f.Code)
	m.Message = f.text("message", f.Message)
	m.Version = f.optionalUint("version", f.Version)
	m.Replayed = f.bool("replayed", f.Replayed)
	m.Wait = f.uint("wait", f.Wait)
}

func (m *Error) read(f *fields) {
	m.Code = Clip(f.text("code", f.need("code", f.Code)), MaxText)
	m.Message = Clip(f.text("message", f.need("message", f.Message)), MaxMessage)
}
