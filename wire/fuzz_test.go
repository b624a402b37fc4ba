package wire_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"reflect"
	"testing"
	"testing/iotest"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

// seedFrames returns the conformance vectors, good and bad, each with its length.
func seedFrames(f *testing.F) (frames [][]byte) {
	for _, name := range []string{"valid", "invalid"} {
		text, err := os.ReadFile("../conformance/vectors/" + name + ".json")
		testenv.Must(f, err)
		var vectors []struct{ Frame string }
		testenv.Must(f, json.Unmarshal(text, &vectors))
		for _, v := range vectors {
			frame, err := hex.DecodeString(v.Frame)
			testenv.Must(f, err)
			frames = append(frames, frame)
		}
	}
	return frames
}

func messagesUntilError(in io.Reader, limit int) (messages []wire.Message, err error) {
	for reader := wire.NewReader(in); ; {
		m, err := reader.Read(limit)
		if err != nil {
			return messages, err
		}
		messages = append(messages, m)
	}
}

// F1, F6: a stream means the same however it is cut up, and only whole frames count.
func FuzzFrames(f *testing.F) {
	frames := seedFrames(f)
	for i, frame := range frames {
		f.Add(append(bytes.Clone(frames[i/2]), frame...))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		messages, err := messagesUntilError(bytes.NewReader(stream), wire.MaxHello)
		trickled, trickledErr := messagesUntilError(iotest.OneByteReader(bytes.NewReader(stream)), wire.MaxHello)
		if !reflect.DeepEqual(messages, trickled) || reflect.TypeOf(err) != reflect.TypeOf(trickledErr) {
			t.Fatalf("at once: %v, %v; byte by byte: %v, %v", messages, err, trickled, trickledErr)
		}
		for range messages {
			stream = stream[4+binary.BigEndian.Uint32(stream):]
		}
		var size int64
		if len(stream) >= 4 {
			size = int64(binary.BigEndian.Uint32(stream))
		}
		fault, refused := errors.AsType[*wire.Error](err)
		var right bool
		switch {
		case len(stream) == 0:
			right = errors.Is(err, io.EOF)
		case size > wire.MaxHello:
			right = refused && fault.Code == wire.TooLarge
		case int64(len(stream)) < 4+size:
			right = errors.Is(err, io.ErrUnexpectedEOF)
		default:
			right = refused
		}
		if !right {
			t.Fatalf("reading ended with %v at %x", err, stream)
		}
	})
}

// F2, F5, F7, F11: a frame is refused with an error that can be sent, or is a
// message that means the same when written again.
func FuzzMessage(f *testing.F) {
	for _, frame := range seedFrames(f) {
		f.Add(frame[min(4, len(frame)):])
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		m, err := wire.Decode(frame)
		if fault, refused := errors.AsType[*wire.Error](err); refused {
			m = fault
		} else if err != nil {
			t.Fatalf("the refusal has no code: %v", err)
		} else if err := cbor.Wellformed(frame); err != nil {
			t.Fatalf("took %+v from malformed CBOR: %v", m, err)
		}
		written, err := wire.Append(nil, m)
		testenv.Must(t, err)
		again, err := wire.Decode(written[4:])
		testenv.Must(t, err)
		// An empty string of bytes may come back absent.
		first, _ := json.Marshal(m)
		second, _ := json.Marshal(again)
		if empty := []byte(`""`); !bytes.Equal(bytes.ReplaceAll(first, []byte("null"), empty), bytes.ReplaceAll(second, []byte("null"), empty)) {
			t.Fatalf("%s came back as %s", first, second)
		}
	})
}

type fuzzedPayload struct {
	Text  string
	Count int32
	Sum   [4]byte
	When  time.Time
	Parts []fuzzedPayload
	Named map[string]*fuzzedPayload
	Any   any
}

// R5: whatever a payload holds, decoding it ends, and strict takes no more than lenient.
func FuzzPayload(f *testing.F) {
	part := fuzzedPayload{Text: "milk", Count: -3, When: time.Unix(1, 2).UTC(), Any: []any{1.5, "x"}}
	for _, v := range []any{
		nil, "text", part, map[string]any{"Unit": "box"}, map[string]any{"Sum": []byte{1}},
		fuzzedPayload{Parts: []fuzzedPayload{part}, Named: map[string]*fuzzedPayload{"a": &part, "b": nil}},
	} {
		data, err := wire.Marshal(v, wire.MaxPayload)
		testenv.Must(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var strict, lenient fuzzedPayload
		strictErr, lenientErr := wire.UnmarshalStrict(data, &strict), wire.Unmarshal(data, &lenient)
		if strictErr == nil && lenientErr != nil {
			t.Fatalf("only the lenient decoder refused it: %v", lenientErr)
		}
	})
}
