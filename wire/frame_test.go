package wire_test

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

// fillAtRandom gives a field a valid value, or leaves it zero.
func fillAtRandom(random *rand.Rand, name string, field reflect.Value) {
	// These lie on both sides of each change in the size of a head.
	numbers := []uint64{0, 1, 23, 24, 255, 256, 65535, 65536, 1<<32 - 1, 1 << 32, wire.MaxInt}
	length := int(numbers[random.IntN(8)])
	switch {
	case random.IntN(4) == 0:
	case name == "Outbox":
		field.SetBytes(make([]byte, 16))
	case field.Type() == reflect.TypeFor[[]byte]():
		field.SetBytes(bytes.Repeat([]byte{7}, length))
	case field.Kind() == reflect.String:
		field.SetString(strings.Repeat("a", min(length, 100)))
	case field.Kind() == reflect.Uint64:
		field.SetUint(numbers[random.IntN(len(numbers))])
	case field.Kind() == reflect.Bool:
		field.SetBool(true)
	case field.Kind() == reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		fillAtRandom(random, name, field.Elem())
	default:
		count := min(length, 25)
		field.Set(reflect.MakeSlice(field.Type(), count, count))
		for i := range count {
			fillAtRandom(random, name, field.Index(i))
		}
	}
}

// encodeByTags is what the CBOR library makes of a message's struct tags, with "type" added.
func encodeByTags(t *testing.T, m wire.Message) []byte {
	options := cbor.CoreDetEncOptions()
	options.NilContainers = cbor.NilContainerAsEmpty
	encoder, err := options.EncMode()
	testenv.Must(t, err)
	data, err := encoder.Marshal(m)
	testenv.Must(t, err)
	var entries map[string]any
	testenv.Must(t, cbor.Unmarshal(data, &entries))
	entries["type"] = m.Type()
	data, err = encoder.Marshal(entries)
	testenv.Must(t, err)
	return data
}

// A field that is added to a message fails this until both Append and Decode have it.
func TestEveryFieldIsEncodedAsItsTagSaysAndDecodedAgain(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, sample := range []wire.Message{
		new(wire.Hello), new(wire.Welcome), new(wire.Op), new(wire.Lookup), new(wire.Settle), new(wire.Result), new(wire.Error),
	} {
		for valid := 0; valid < 200; {
			value := reflect.New(reflect.TypeOf(sample).Elem())
			for description, field := range value.Elem().Fields() {
				fillAtRandom(random, description.Name, field)
			}
			m := value.Interface().(wire.Message)
			if wire.Check(m) != nil {
				continue
			}
			valid++

			frame, err := wire.Append(nil, m)
			testenv.Must(t, err)
			want := encodeByTags(t, m)
			if !bytes.Equal(frame[4:], want) {
				t.Fatalf("%s is encoded as %.300x; want %.300x", m.Type(), frame[4:], want)
			}
			decoded, err := wire.NewReader(bytes.NewReader(frame)).Read(wire.MaxFrame)
			testenv.Must(t, err)
			if !bytes.Equal(encodeByTags(t, decoded), want) {
				t.Fatalf("%s has changed in decoding %.300x", m.Type(), want)
			}
		}
	}
}

func TestATypeThatOnlyEmbedsAMessageIsNotWritten(t *testing.T) {
	frames, err := wire.Append(nil, struct{ *wire.Lookup }{&wire.Lookup{ID: "a"}})
	if err == nil || len(frames) > 0 {
		t.Fatalf("got %x and %v", frames, err)
	}
}
