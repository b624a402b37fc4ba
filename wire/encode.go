package wire

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// Append adds each message to dst as a frame, with its length, in deterministic
// CBOR. If one breaks the protocol, it returns dst unchanged and an error.
func Append(dst []byte, messages ...Message) (frames []byte, err error) {
	frames = dst
	for _, m := range messages {
		frames, err = appendFrame(frames, m)
		if err != nil {
			return dst, err
		}
	}
	return frames, nil
}

func appendFrame(dst []byte, m Message) ([]byte, error) {
	if err := m.check(); err != nil {
		return dst, fmt.Errorf("%s: %w", m.Type(), err)
	}
	// The length and the map's head are filled in last. The head of up to 23 entries is one byte.
	start := len(dst)
	w := frameWriter{out: append(dst, 0, 0, 0, 0, 0)}
	w.message(m)
	if w.entries == 0 {
		return dst, fmt.Errorf("a %T is not one of the protocol's messages", m)
	}
	size := len(w.out) - start - lengthSize
	if err := checkSize(m.Type(), size, MaxFrame); err != nil {
		return dst, err
	}
	binary.BigEndian.PutUint32(w.out[start:], uint32(size))
	w.out[start+lengthSize] = majorMap<<5 | w.entries
	return w.out, nil
}

// A frameWriter appends the entries of a frame's map. The tests compare its bytes with those
// that the CBOR library makes from the messages' struct tags, which takes longer.
type frameWriter struct {
	out     []byte
	entries byte
}

// message gives the keys in the order of deterministic CBOR: by length, and then alphabetically.
func (w *frameWriter) message(m Message) {
	switch m := m.(type) {
	case *Op:
		w.text("id", m.ID)
		w.text("kind", m.Kind)
		w.text("type", m.Type())
		w.optionalUint("after", m.After)
		w.optionalUint("stamp", m.Stamp)
		w.flag("cancel", m.Cancel)
		w.bytes("payload", m.Payload)
		w.uintOrNil("deadline", m.Deadline)
		w.optionalTexts("requires", m.Requires)
		w.optionalText("resource", m.Resource)
		w.uintOrNil("if_version", m.IfVersion)
	case *Result:
		w.text("id", m.ID)
		w.optionalBytes("body", m.Body)
		w.optionalText("code", m.Code)
		w.text("type", m.Type())
		w.optionalUint("wait", m.Wait)
		w.text("status", string(m.Status))
		w.optionalText("message", m.Message)
		w.uintOrNil("version", m.Version)
		w.flag("replayed", m.Replayed)
	case *Settle:
		w.text("type", m.Type())
		w.uint("upto", m.UpTo)
	case *Lookup:
		w.text("id", m.ID)
		w.text("type", m.Type())
	case *Hello:
		w.text("to", m.To)
		w.text("from", m.From)
		w.text("type", m.Type())
		w.optionalBytes("outbox", m.Outbox)
		w.optionalUint("settled", m.Settled)
		w.uints("versions", m.Versions)
	case *Welcome:
		w.optionalUint("last", m.Last)
		w.optionalUint("lost", m.Lost)
		w.text("name", m.Name)
		w.text("type", m.Type())
		w.texts("kinds", m.Kinds)
		w.uint("version", m.Version)
		w.uint("retention", m.Retention)
	case *Error:
		w.text("code", m.Code)
		w.text("type", m.Type())
		w.text("message", m.Message)
	}
}

func (w *frameWriter) head(major byte, argument uint64) { w.out = appendHead(w.out, major, argument) }

func (w *frameWriter) textItem(s string) { w.out = appendString(w.out, majorText, s) }

func (w *frameWriter) key(key string) {
	w.entries++
	w.textItem(key)
}

func (w *frameWriter) text(key, s string) {
	w.key(key)
	w.textItem(s)
}

func (w *frameWriter) uint(key string, n uint64) {
	w.key(key)
	w.head(majorUint, n)
}

func (w *frameWriter) bytes(key string, b []byte) {
	w.key(key)
	const likelyRest = 1 << 10 // so that what follows a large payload does not have it copied again
	w.out = slices.Grow(w.out, len(b)+likelyRest)
	w.out = appendString(w.out, majorBytes, b)
}

func (w *frameWriter) texts(key string, texts []string) {
	w.key(key)
	w.head(majorArray, uint64(len(texts)))
	for _, s := range texts {
		w.textItem(s)
	}
}

func (w *frameWriter) uints(key string, numbers []uint64) {
	w.key(key)
	w.head(majorArray, uint64(len(numbers)))
	for _, n := range numbers {
		w.head(majorUint, n)
	}
}

// The rest leave out a key whose value is zero, empty or nil.

func (w *frameWriter) optionalText(key, s string) {
	if s != "" {
		w.text(key, s)
	}
}

func (w *frameWriter) optionalUint(key string, n uint64) {
	if n != 0 {
		w.uint(key, n)
	}
}

func (w *frameWriter) uintOrNil(key string, n *uint64) {
	if n != nil {
		w.uint(key, *n)
	}
}

func (w *frameWriter) optionalBytes(key string, b []byte) {
	if len(b) > 0 {
		w.bytes(key, b)
	}
}

func (w *frameWriter) optionalTexts(key string, texts []string) {
	if len(texts) > 0 {
		w.texts(key, texts)
	}
}

func (w *frameWriter) flag(key string, isSet bool) {
	if isSet {
		w.key(key)
		w.out = appendBool(w.out, true)
	}
}
