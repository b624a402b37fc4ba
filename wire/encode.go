package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
)

type typed struct {
	Type string `cbor:"type"`
}

// scratch is the memory that the messages of one [Append] use in turn.
type scratch struct {
	buffer bytes.Buffer
	op     struct {
		typed
		Op
	}
	result struct {
		typed
		Result
	}
}

// Append adds each message to dst as a frame, with its length, in deterministic
// CBOR. If one breaks the protocol, it returns dst unchanged and an error.
func Append(dst []byte, messages ...Message) (frames []byte, err error) {
	s := new(scratch)
	frames = dst
	for _, m := range messages {
		frames, err = s.appendFrame(frames, m)
		if err != nil {
			return dst, err
		}
	}
	return frames, nil
}

func (s *scratch) appendFrame(dst []byte, m Message) ([]byte, error) {
	if err := m.check(); err != nil {
		return dst, fmt.Errorf("%s: %w", m.Type(), err)
	}
	// With too little room, the CBOR library would encode elsewhere and then copy.
	room := 1 << 10
	if op, ok := m.(*Op); ok {
		room += len(op.Payload)
	}
	s.buffer = *bytes.NewBuffer(slices.Grow(dst, room)[:len(dst)+lengthSize])
	if err := messageEncoder.MarshalToBuffer(s.withType(m), &s.buffer); err != nil {
		return dst, err
	}
	out := s.buffer.Bytes()
	size := len(out) - len(dst) - lengthSize
	if err := checkSize(m.Type(), size, MaxFrame); err != nil {
		return dst, err
	}
	binary.BigEndian.PutUint32(out[len(dst):], uint32(size))
	return out, nil
}

// withType returns a value that encodes as m's fields and "type".
func (s *scratch) withType(m Message) any {
	t := typed{m.Type()}
	switch m := m.(type) {
	case *Op:
		s.op.typed, s.op.Op = t, *m
		return &s.op
	case *Result:
		s.result.typed, s.result.Result = t, *m
		return &s.result
	case *Hello:
		return struct {
			typed
			Hello
		}{t, *m}
	case *Welcome:
		return struct {
			typed
			Welcome
		}{t, *m}
	case *Lookup:
		return struct {
			typed
			Lookup
		}{t, *m}
	case *Settle:
		return struct {
			typed
			Settle
		}{t, *m}
	default:
		return struct {
			typed
			Error
		}{t, *m.(*Error)}
	}
}
