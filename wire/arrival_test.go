package wire_test

import (
	"bytes"
	"math"
	"math/big"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
	"uuid"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// holder has a field of any type, which gives an error a path.
type holder[T any] struct{ V T }

func hold[T any](v T) holder[T] { return holder[T]{v} }

// marshalAsIs encodes v as a value of its own type, not of type any.
func marshalAsIs(v any) ([]byte, error) {
	return wire.MarshalValue(reflect.ValueOf(v), wire.MaxPayload)
}

func TestValuesThatNeedCareArriveEqual(t *testing.T) {
	type options struct {
		Due   *time.Time `cbor:",omitzero"`
		Price price      `cbor:",omitzero"`
		Inner withMeta   `cbor:",omitzero"`
	}
	type guarded struct {
		sync.Mutex
		N int
	}
	locked := &guarded{N: 1}
	locked.Lock()
	for name, sent := range map[string]any{
		"pointer to the zero time":         hold(new(time.Time)),
		"pointer to a nil slice":           hold(new([]string)),
		"pointer to nil bytes":             hold(new([]byte)),
		"pointer to a nil map":             hold(new(map[string]int)),
		"omitzero on a pointer":            options{Due: new(time.Time)},
		"IsZero that hides a difference":   options{Price: price{0, "EUR"}},
		"embedded pointer to empty fields": withMeta{Meta: &Meta{}},
		"nil embedded pointer":             withMeta{N: 1},
		"nil unexported embedded pointer":  unexportedPointer{},
		"unexported embedded struct":       unexportedValue{base{1}},
		"embedded lock":                    locked,
		"clashing fields that are zero":    clashing{},
		"shadowed field that is zero":      shadowing{ID: 1},
		"promoted methods, no sibling":     timestamp{time.Now()},
		"promoted methods, zero sibling":   event{Time: noon},
		"methods that override":            meeting{noon, "Blue"},
		"methods on a pointer receiver":    map[Level]Level{1: 2},
		"the standard library's UUID":      hold(uuid.NewV7()),
		"encoder alone that keeps it":      shout("A"),
		"decoder alone that keeps it":      whisper("a"),
		"decoder that fills an interface":  outcome{failure("failed")},
		"decoder that works in place":      hold(scrambled(1)),
		"omitted zero that cannot be encoded": hold(struct {
			Inner partlySent `cbor:",omitzero"`
		}{partlySent{cache: 1}}),
		"nil interface": hold[error](nil),
		"NaN":           hold(math.NaN()),
		"struct keys":   map[point]int{{X: 1}: 1, {Y: 1}: 2},
	} {
		got := reflect.New(reflect.TypeOf(sent))
		data, err := marshalAsIs(sent)
		if err == nil {
			err = wire.UnmarshalStrict(data, got.Interface())
		}
		if err != nil || !same(reflect.ValueOf(sent), got.Elem()) {
			t.Errorf("%s: %+v arrived as %+v, %v", name, sent, got.Elem(), err)
		}
	}
}

func TestAnEncoderNeedNotBeDeterministic(t *testing.T) {
	sent := tagSet{members: map[string]bool{"a": true, "b": true, "c": true}}
	for range 200 {
		var got tagSet
		testenv.Must(t, wire.Unmarshal(encoded(t, sent), &got))
		if !reflect.DeepEqual(got.members, sent.members) {
			t.Fatalf("got %v", got)
		}
	}
}

func TestWhatWouldArriveChangedIsRefusedWithItsPath(t *testing.T) {
	type (
		sameTag struct {
			A int `cbor:"1,keyasint"`
			B int `cbor:"01,keyasint"`
		}
		badKey struct {
			A int `cbor:"a,keyasint"`
		}
		namedPointer struct {
			*base `cbor:"base"`
		}
		omitted struct {
			Event event `cbor:",omitzero"`
		}
		Marker     struct{}
		marked     struct{ *Marker }
		keyed      struct{ N, hidden int }
		indefinite struct {
			_ struct{} `cbor:",toindefarray"`
		}
	)
	oddZone := noon.In(time.FixedZone("MMT", -2670))
	for _, c := range []struct {
		sent                any
		path, cause, remedy string
	}{
		{event{noon, "Dentist"}, "Title", "methods of a type that it embeds", "named field"},
		{hold([]reminder{{Event{noon, "Dentist"}}}), "V.0.Event.Title", "embeds", "named field"},
		{Thread{Replies: []reply{{}}}, "Replies", "embeds", "named field"},
		{reply{Thread{Replies: []reply{{}}}}, "Thread.Replies", "embeds", "named field"},
		{labelled{1, "one"}, "Label", "embeds", "named field"},
		{annotated{cbor.RawMessage{1}, "one"}, "Note", "embeds", "named field"},
		{hold[any](event{noon, "Dentist"}), "V.Title", "embeds", "named field"},
		{omitted{event{Title: "Dentist"}}, "Event.Title", "embeds", "named field"},
		{ambiguous{Time: noon}, "Time", "not used here", "named field"},
		{hold(maybeTime{}), "V", "panics", "named field"},
		{hold(maybeTime{&noon}), "V", "panics", "named field"},

		{clashing{Order: Order{2}}, "Order.ID", "User.ID has the same key", "cbor tag"},
		{shadowing{User{1}, 2}, "User.ID", "ID has the same key", "cbor tag"},
		{sameTag{B: 1}, "B", "A has the same key", "cbor tag"},
		{embeddedTwice{Payer: Payer{User{1}}}, "Payer.User", "more than once", "cbor tag"},
		{badKey{}, "A", "not an integer", "remove keyasint"},
		{hold(indefinite{}), "V", "toindefarray", "use toarray"},
		{unexportedPointer{&base{1}}, "base", "cannot set", "export the type"},
		{namedPointer{}, "base", "cannot set", "export the type"},
		{marked{&Marker{}}, "Marker", "would arrive nil", "named field"},
		{row{N: 1}, "User.ID", "would not arrive nil", "named field"},
		{withSecret{Secret{1}, 2}, "Secret", "would arrive empty", "export one"},
		{hold(Secret{1}), "V", "would arrive empty", "export one"},

		{hold(shout("a")), "V", "would arrive changed", "matching Unmarshal"},
		{hold(whisper("A")), "V", "would arrive changed", "matching Unmarshal"},
		{hold(forgetful(1)), "V", "would arrive changed", "pointer receiver"},
		{hold(writeOnly(1)), "V", "cannot be decoded again", "matching Unmarshal"},
		{hold(big.NewFloat(0.1)), "V", "precision", "big.Rat"},

		{hold(new(*int)), "V", "would arrive nil", "make it nil"},
		{hold(new(any)), "V", "would arrive nil", "make it nil"},
		{hold[error](failure("failed")), "V", "cannot be decoded again", "concrete type"},
		{hold[any](cbor.RawMessage("\x61\xff")), "V", "into an any", "declare the field"},
		{hold(func() {}), "V", "cannot be encoded", `cbor:"-"`},
		{hold(map[string][]string{"k": {"", "\xff"}}), "V.k.1", "UTF-8", "[]byte"},

		{hold(map[any]int{1: 1, uint8(1): 2}), "V.1", "two keys", "text or integers"},
		{hold(map[*int]int{new(1): 1, new(1): 2}), "V.1", "two keys", "text or integers"},
		{hold(map[keyed]int{{1, 1}: 1, {1, 2}: 2}), "V.map[N:1]", "two keys", "text or integers"},
		{hold(map[any]int{[1]int{1}: 1}), "V", "keys of type", "text or integers"},
		{hold[any](map[point]int{{}: 1}), "V", "keys of type", "text or integers"},

		{hold(oddZone), "V", "offset of -44m30s", "UTC()"},
		{hold(noon.In(time.FixedZone("", 24*3600))), "V", "offset of 24h", "UTC()"},
		{hold(noon.AddDate(-3000, 0, 0)), "V", "year -970", "as a number"},
	} {
		_, err := marshalAsIs(c.sent)
		for _, mention := range []string{`at "` + c.path + `"`, c.cause, c.remedy} {
			wantMention(t, err, mention)
		}
	}
}

// absent is null unless it is zero, which is the reverse of what a reader of null assumes.
type absent bool

func (a absent) MarshalCBOR() ([]byte, error) {
	if a {
		return cbor.Marshal(nil)
	}
	return cbor.Marshal(0)
}

func (a *absent) UnmarshalCBOR(data []byte) error {
	*a = data[0] != 0
	return nil
}

func TestOnlyAZeroPayloadMayBeNull(t *testing.T) {
	wantMention(t, refusal(absent(true)), "put it in a struct")
	survives(t, hold(absent(true)))
}

func TestACycleIsRefused(t *testing.T) {
	ring := &chain{}
	ring.Next = ring
	list := []any{nil}
	list[0] = list
	entries := map[string]any{}
	entries["self"] = entries
	var pointer any
	pointer = &pointer
	tag := &cbor.Tag{Number: 100}
	tag.Content = tag
	for _, cycle := range []any{ring, list, entries, pointer, tag} {
		wantMention(t, refusal(cycle), "contains itself")
	}
}

func TestNestingInAValueThatEncodesItselfCounts(t *testing.T) {
	deepest := cbor.RawMessage(strings.Repeat("\x81", 64) + "\x00")
	testenv.Must(t, refusal(deepest))
	wantMention(t, refusal(hold(deepest)), "nested")
}

func TestSharedPartsStopAtTheLimit(t *testing.T) {
	var tree any
	for range 20 {
		tree = []any{tree, tree}
	}
	_, err := wire.Marshal(tree, 1000)
	wantMention(t, err, "has passed the limit of 1000")
}

func TestFloatsAreAsShortAsTheLibraryMakesThem(t *testing.T) {
	for bits := range 1 << 16 {
		var half float32
		testenv.Must(t, cbor.Unmarshal([]byte{0xf9, byte(bits >> 8), byte(bits)}, &half))
		next := math.Nextafter32(half, math.MaxFloat32)
		for _, x := range []float64{float64(half), float64(next), float64(half) / 2, float64(half) * 2, math.Nextafter(float64(half), 0)} {
			want, err := releasedEncoder.Marshal(x)
			testenv.Must(t, err)
			if got := encoded(t, x); !bytes.Equal(got, want) {
				t.Fatalf("%v is %x; want %x", x, got, want)
			}
		}
	}
}
