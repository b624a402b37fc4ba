package wire_test

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

// The byte vectors in conformance/ hold more cases of reading and writing.

var zero = new(uint64(0))

func oneOfEach() []wire.Message {
	return []wire.Message{
		&wire.Hello{Versions: []uint64{1, 2}, From: "a", To: "b", Outbox: make([]byte, 16), Settled: wire.MaxInt},
		&wire.Welcome{Version: 1, Name: "b", Kinds: []string{"k"}, Last: 2, Lost: 1},
		&wire.Op{ID: "i", Kind: "k", Payload: []byte{1}, Stamp: 2, After: 1, Resource: "r", IfVersion: zero, Deadline: zero, Cancel: true, Requires: []string{"x"}},
		&wire.Op{ID: strings.Repeat("i", wire.MaxText), Kind: "other", Payload: []byte{}},
		&wire.Lookup{ID: "é"},
		&wire.Settle{},
		&wire.Result{ID: "i", Status: "novel", Body: []byte{1}, Code: "c", Message: "m", Version: zero, Replayed: true, Wait: 1},
		&wire.Error{Code: "c"},
	}
}

// F1
func TestMessagesComeBackHoweverTheStreamIsCut(t *testing.T) {
	var stream bytes.Buffer
	testenv.Must(t, wire.Write(&stream, oneOfEach()...))
	for _, in := range []io.Reader{bytes.NewReader(stream.Bytes()), iotest.OneByteReader(&stream)} {
		r := wire.NewReader(in)
		var got []wire.Message
		m, err := r.Read(wire.MaxFrame)
		for ; err == nil; m, err = r.Read(wire.MaxFrame) {
			got = append(got, m)
		}
		if !errors.Is(err, io.EOF) || !reflect.DeepEqual(got, oneOfEach()) {
			t.Fatalf("got %+v, then %v", got, err)
		}
	}
}

// F1
func TestAStreamThatEndsInsideAFrameGivesNoMessage(t *testing.T) {
	frame, err := wire.Append(nil, &wire.Lookup{ID: "a"})
	testenv.Must(t, err)
	for size := 1; size <= len(frame); size++ {
		r := wire.NewReader(bytes.NewReader(frame[:size]))
		testenv.Must(t, r.Wait())
		whole, ready := size == len(frame), r.Ready()
		if _, err := r.Read(wire.MaxFrame); ready != whole || errors.Is(err, io.ErrUnexpectedEOF) == whole {
			t.Errorf("with %d bytes of %d: ready is %v, and Read gave %v", size, len(frame), ready, err)
		}
	}
}

func wantCode(t *testing.T, what string, err error, code string) {
	t.Helper()
	if fault, ok := errors.AsType[*wire.Error](err); code == "" && err != nil || code != "" && (!ok || fault.Code != code) {
		t.Errorf("%q gave %v; want %q", what, err, code)
	}
}

// F5, F6
func TestALengthIsRefusedBeforeItsFrameIsRead(t *testing.T) {
	for length, code := range map[string]string{"\x00\x00\x00\x00": wire.BadFrame, "\x00\x00\x10\x01": wire.TooLarge, "\xff\xff\xff\xff": wire.TooLarge} {
		_, err := wire.NewReader(strings.NewReader(length)).Read(wire.MaxHello)
		wantCode(t, length, err, code)
	}
}

// F3 to F8: where the CBOR library alone would be too free or too strict.
func TestDecodingIsNeitherFreerNorStricterThanTheProtocol(t *testing.T) {
	const op, settle = "\xa4\x64type\x62op\x62id\x61a\x64kind\x61k\x67payload", "\xa2\x64type\x66settle\x64upto"
	const lookup = "\xa3\x64type\x66lookup\x62id\x61a"
	for frame, code := range map[string]string{
		op + "\xd8\x40\x41\x01":                          "",
		op + "\x5f\x41\x01\x41\x02\xff":                  "",
		op + "\x81\x01":                                  wire.BadMessage,
		op + "\xd8\x41\x41\x01":                          wire.BadMessage,
		op + "\xf6":                                      wire.BadMessage,
		settle + "\xfb\x43\x3f\xff\xff\xff\xff\xff\xff":  "",
		settle + "\xfb\x43\x40\x00\x00\x00\x00\x00\x00":  wire.BadMessage,
		settle + "\xf9\x3e\x00":                          wire.BadMessage,
		settle + "\xf9\x7e\x00":                          wire.BadMessage,
		settle + "\x20":                                  wire.BadMessage,
		settle + "\xf7":                                  wire.BadMessage,
		settle + "\x01\x01":                              wire.BadFrame,
		lookup + "\x65stamp\x61x":                        "", // another type's key
		lookup + "\x62ID\x01":                            "",
		lookup + "\x62id\x61a":                           wire.BadFrame,
		lookup + "\x62id\xf6":                            wire.BadFrame, // null stands for an absent key, but is still a duplicate
		lookup + "\x7f\x61i\x61d\xff\x01":                wire.BadFrame, // the same key, in pieces
		lookup + "\x61x\xc0\x01":                         "",            // an unknown key may hold any tag, even a date that is no text
		settle + "\xc0\x01":                              wire.BadMessage,
		settle + "\xd9\xd9\xf7\x01":                      "", // the tag that only says "this is CBOR"
		"\xa5" + op[1:] + "\x41\x01\x68requires\x81\xf6": wire.BadMessage,
		lookup + "\x01\x01":                              wire.BadFrame,
		"\xa2\x64type\x66lookup\x62ID\x61a":              wire.BadMessage,
		"\xa2\x64type\x66lookup\x62id\x61\xff":           wire.BadFrame,
		"\xa1\x64type\x62OP":                             wire.UnknownType,
	} {
		_, err := wire.Decode([]byte(frame))
		wantCode(t, frame, err, code)
	}
}

// F11
func TestAMessageThatBreaksTheProtocolIsNotWritten(t *testing.T) {
	for mention, m := range map[string]wire.Message{
		"versions":   &wire.Hello{From: "a", To: "b"},
		"outbox is":  &wire.Hello{Versions: []uint64{1}, From: "a", To: "b", Outbox: make([]byte, 15)},
		"settled":    &wire.Hello{Versions: []uint64{1}, From: "a", To: "b", Settled: 1},
		"after":      &wire.Op{ID: "i", Kind: "k", Stamp: 1, After: 1},
		"if_version": &wire.Op{ID: "i", Kind: "k", IfVersion: zero},
		"payload":    &wire.Op{ID: "i", Kind: "k", Payload: make([]byte, wire.MaxPayload+1)},
		"UTF-8":      &wire.Lookup{ID: "\xff"},
		"2^53":       &wire.Settle{UpTo: wire.MaxInt + 1},
		"body":       &wire.Result{ID: "i", Body: make([]byte, wire.MaxBody+1)},
		"welcome is": &wire.Welcome{Name: "a", Kinds: []string{strings.Repeat("k", wire.MaxFrame)}},
	} {
		out, err := wire.Append([]byte("kept"), m)
		wantMention(t, err, mention)
		if string(out) != "kept" {
			t.Errorf("%s: the buffer holds %.20q", mention, out)
		}
	}
}

func TestClipCutsBetweenCharacters(t *testing.T) {
	for text, want := range map[string]string{"": "", "abcde": "abcd", "ab€": "ab", "a€b": "a€", "\xff": "\uFFFD", "ab\xff": "ab"} {
		if got := wire.Clip(text, 4); got != want {
			t.Errorf("%q gave %q; want %q", text, got, want)
		}
	}
}

func TestAppNames(t *testing.T) {
	for _, name := range []string{"a", "0", "org.example.a-b_c", "console", "com10", strings.Repeat("a", 100)} {
		testenv.Must(t, wire.CheckName(name))
	}
	for _, name := range []string{"", ".", "..", "a.", "-a", "A", "a/b", "a\n", "é", "con", "nul.txt", "com1", "lpt9.a", strings.Repeat("a", 101)} {
		wantMention(t, wire.CheckName(name), "app name")
	}
}
