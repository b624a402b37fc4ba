package wire

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// An entry is one key of a frame's map, with its undecoded value.
type entry struct {
	key   []byte
	value item
}

// splitFrame appends the entries of a frame's map. They share memory with the frame.
func splitFrame(entries []entry, frame []byte) ([]entry, error) {
	if len(frame) == 0 || item(frame).major() != majorMap {
		return nil, errors.New("a frame must hold one CBOR map")
	}
	if err := messageDecoder.Wellformed(frame); err != nil {
		return nil, err
	}
	c := cursor{frame}
	count := c.open()
	for i := 0; c.more(i, count); i++ {
		key, err := textKey(c.next())
		if err != nil {
			return nil, err
		}
		value := c.next().withoutMagic()
		if isNull(value) {
			value = nil // it stands for an absent key
		}
		entries = append(entries, entry{key, value})
	}
	return entries, checkUnique(entries)
}

func textKey(key item) ([]byte, error) {
	if key.major() != majorText {
		return nil, errors.New("a key of the frame's map is not text")
	}
	text, ok := key.content()
	if !ok || !utf8.Valid(text) {
		return nil, errors.New("a key of the frame's map is not valid UTF-8")
	}
	return text, nil
}

// checkUnique sorts the entries, into the order that deterministic CBOR has already.
func checkUnique(entries []entry) error {
	slices.SortFunc(entries, func(a, b entry) int {
		if len(a.key) != len(b.key) {
			return len(a.key) - len(b.key)
		}
		return bytes.Compare(a.key, b.key)
	})
	for i := 1; i < len(entries); i++ {
		if bytes.Equal(entries[i-1].key, entries[i].key) {
			return fmt.Errorf("the frame's map has the duplicate key %.60q", entries[i].key)
		}
	}
	return nil
}
