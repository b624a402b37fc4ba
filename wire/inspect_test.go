package wire_test

import (
	"encoding/hex"
	"errors"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/google/uuid"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

func fromHex(t *testing.T, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	testenv.Must(t, err)
	return data
}

func TestNoValueIsMadeUp(t *testing.T) {
	for _, c := range []struct {
		item    string
		into    any
		mention string
	}{
		{"d864 f6", User{}, "null under a tag"},
		{"d864 f7", 0, "null under a tag"},
		{"d864 d865 f6", "", "null under a tag"},
		{"d9d9f7 d864 f6", []int{}, "null under a tag"},
		{"d864 f6", new(0), "null under a tag"},
		{"d864 f6", time.Time{}, "null under a tag"},
		{"d864 f6", uuid.UUID{}, "null under a tag"},
		{"f0", 0, "simple value 16"},
		{"f8ff", uint8(0), "simple value 255"},
		{"d864 f0", 0.0, "simple value 16"},
		{"f0", big.Int{}, "simple value 16"},
		{"f0", Level(0), "simple value 16"},
		{"81 f0", []byte{}, "simple value 16"},
		{"a1 f0 01", map[int]int{}, "simple value 16"},
		{"a1 f6 01", map[string]int{}, "null cannot stand for string"},
		{"f97e00", time.Time{}, "NaN or infinity"},
		{"fb7ff8000000000000", time.Time{}, "NaN or infinity"},
		{"fa7f800000", time.Time{}, "NaN or infinity"},
		{"c1 fbfff0000000000000", new(time.Time), "NaN or infinity"},
		{"81 c1 f97e00", []any{}, "NaN or infinity"},
		{"82 01 02", uuid.UUID{}, "wrong length"},
		{"5f 4101 4102 ff", [3]byte{}, "wrong length"},
		{"9f 01 ff", [2]int{}, "wrong length"},
		{"82 01 f0", point{}, "simple value 16"},
	} {
		typ := reflect.TypeOf(c.into)
		inField := reflect.StructOf([]reflect.StructField{{Name: "V", Type: typ}})
		for _, place := range []struct {
			before, after, path string
			typ                 reflect.Type
		}{
			{"", "", "", typ},
			{"a1 6156", "", `at "V`, inField},
			{"bf 7f6156ff", "ff", `at "V`, inField},
			{"81 a1 616b a1 780156", "", `at "0.k.V`, reflect.SliceOf(reflect.MapOf(reflect.TypeFor[string](), inField))},
		} {
			data := fromHex(t, place.before+c.item+place.after)
			for _, unmarshal := range []func([]byte, any) error{wire.Unmarshal, wire.UnmarshalStrict} {
				err := unmarshal(data, reflect.New(place.typ).Interface())
				wantMention(t, err, c.mention)
				wantMention(t, err, place.path)
			}
		}
	}
	wantMention(t, wire.Unmarshal(fromHex(t, "d9d9f7 f6"), new(User)), "null cannot stand for")
	wantMention(t, wire.Unmarshal(fromHex(t, "f97e00"), new(int)), "cannot unmarshal")
}

func TestWhatOtherSendersWriteIsRead(t *testing.T) {
	for item, want := range map[string]any{
		"a1 6156 f6":                  hold(0),
		"a1 6156 f7":                  hold(User{}),
		"a1 6156 d9d9f7 f6":           hold[*int](nil),
		"82 01 f6":                    []int{1, 0},
		"d840 42 0102":                [2]byte{1, 2},
		"f97bff":                      time.Unix(65504, 0),
		"fa4e800000":                  time.Unix(1<<30, 0),
		"c1 fb41d0000000000000":       time.Unix(1<<30, 0),
		"c1 f93c00":                   time.Unix(1, 0),
		"a2 6158 9fd864f6f0ff 615601": hold(1),
		"a1 6156 f0":                  hold[any](cbor.SimpleValue(16)),
		"a1 6156 d864 f6":             hold[any](cbor.Tag{Number: 100}),
		"d864 f6":                     cbor.RawMessage{0xd8, 0x64, 0xf6},
	} {
		got := reflect.New(reflect.TypeOf(want))
		err := wire.Unmarshal(fromHex(t, item), got.Interface())
		if err != nil || !reflect.DeepEqual(got.Elem().Interface(), want) {
			t.Errorf("%s read as %#v, %v; want %#v", item, got.Elem(), err, want)
		}
	}
}

func TestAnAnyArrivesAsPlainData(t *testing.T) {
	type object = map[string]any
	for _, c := range []struct{ sent, want any }{
		{7, uint64(7)},
		{int8(-7), int64(-7)},
		{float32(1.5), 1.5},
		{noon, "2030-01-02T12:00:00Z"},
		{Level(3), "L3"},
		{&User{1}, object{"ID": uint64(1)}},
		{map[int]int{}, object{}},
		{[]map[string]object{{"a": {"b": nil}}}, []any{object{"a": object{"b": nil}}}},
		{map[any]any{1: object{}, "a": true, nil: false}, map[any]any{uint64(1): object{}, "a": true, nil: false}},
		{cbor.Tag{Number: 100, Content: object{}}, cbor.Tag{Number: 100, Content: object{}}},
	} {
		type everywhere struct {
			Field   any
			Pointer *[]any
			Map     map[int]holder[any]
		}
		place := func(v any) everywhere { return everywhere{v, &[]any{v}, map[int]holder[any]{1: {v}}} }
		var got everywhere
		testenv.Must(t, wire.UnmarshalStrict(encoded(t, place(c.sent)), &got))
		if !reflect.DeepEqual(got, place(c.want)) {
			t.Errorf("%#v arrived as %#v", c.sent, got)
		}
	}
}

func TestNoFieldOfAMessageIsMadeUp(t *testing.T) {
	for _, key := range []string{"id", "status", "body", "code", "version", "replayed", "wait"} {
		for _, item := range []string{"d864 f6", "d840 f6", "f0", "f8ff", "f97e00", "f97c00"} {
			result := map[string]any{"type": "result", "id": "a", "status": "accepted"}
			result[key] = cbor.RawMessage(fromHex(t, item))
			m, err := wire.Decode(encoded(t, result))
			refused, _ := errors.AsType[*wire.Error](err)
			if refused == nil || refused.Code != wire.BadMessage {
				t.Errorf("%s = %s gave %+v, %v", key, item, m, err)
			}
		}
	}
}

func TestAnArrayFieldCostsNoAllocationForEachElement(t *testing.T) {
	type recording struct {
		Sum   [32]byte
		Users []User
	}
	sent := recording{Users: make([]User, 10_000)}
	allocations := testing.AllocsPerRun(3, func() {
		testenv.Must(t, wire.UnmarshalStrict(encoded(t, sent), new(recording)))
	})
	if allocations > 100 {
		t.Errorf("%v allocations", allocations)
	}
}
