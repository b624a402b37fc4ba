package wire_test

import (
	"encoding/hex"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

func encoded[T any](t *testing.T, v T) []byte {
	t.Helper()
	data, err := wire.Marshal(v, wire.MaxPayload)
	testenv.Must(t, err)
	return data
}

func survives[T any](t *testing.T, want T) {
	t.Helper()
	var got T
	if err := wire.UnmarshalStrict(encoded(t, want), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%T: %.60v came back as %.60v, %v", want, want, got, err)
	}
}

func refusal[T any](v T) error {
	_, err := wire.Marshal(v, wire.MaxPayload)
	return err
}

func wantMention(t *testing.T, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Errorf("got error %v; want one that mentions %s", err, mention)
	}
}

type chain struct{ Next *chain }

func chainOf(levels int) (c *chain) {
	for range levels {
		c = &chain{c}
	}
	return c
}

func TestAPayloadHasOneEncoding(t *testing.T) {
	for range 20 {
		if got := hex.EncodeToString(encoded(t, map[string]float64{"bb": 1, "c": 1.5, "a": 0})); got != "a36161f900006163f93e00626262f93c00" {
			t.Fatalf("got %s", got)
		}
	}
}

func TestATimeKeepsItsFractionAndZone(t *testing.T) {
	const text = "2030-01-02T03:04:05.123456789+05:30"
	want, err := time.Parse(time.RFC3339Nano, text)
	testenv.Must(t, err)
	var got time.Time
	data := encoded(t, want)
	testenv.Must(t, wire.Unmarshal(data, &got))
	if string(data[2:]) != text || got.Format(time.RFC3339Nano) != text {
		t.Fatalf("%q came back as %v", data, got)
	}
}

func TestWhatIsEncodedCanBeDecoded(t *testing.T) {
	type inner struct {
		Sum [4]byte `json:"sum"`
	}
	type outer struct {
		inner
		List []inner `cbor:"list"`
		Text string  `cbor:"1,keyasint,omitempty"`
		When time.Time
		Host netip.Addr
	}
	survives(t, outer{inner{[4]byte{1, 2, 3, 4}}, []inner{{}}, "\x00é", time.Time{}, netip.MustParseAddr("192.0.2.1")})
	survives(t, make([]bool, 131_073))
	survives(t, chainOf(64))
	survives(t, chainOf(0))
	survives(t, []byte(nil))
	survives(t, []byte("\xff\x61\xff"))
	survives(t, struct{}{})
	survives(t, time.Time{})
	survives(t, map[int][2]int{-1: {1, 2}})
	survives(t, new(big.Int).Lsh(big.NewInt(1), 100))
	survives(t, []float64{1.1, 1e300})
}

func TestWhatCouldNotBeDecodedIsNotEncoded(t *testing.T) {
	type named string
	for _, err := range []error{
		refusal("\xff"), refusal([]named{"a", "\xc3"}), refusal(map[string]int{"\xff": 1}), refusal[any]("\xff"),
		refusal(struct {
			Before []byte
			N      float64
			Text   *string
		}{[]byte{0x78}, 1.1, new("\xff")}),
	} {
		wantMention(t, err, "UTF-8")
	}
	wantMention(t, refusal(chainOf(65)), "nested")
	wantMention(t, refusal(time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)), "year")
	wantMention(t, refusal(struct{ E error }{new(wire.Error)}), "decoded again")
	wantMention(t, refusal(make(chan int)), "chan")
	wantMention(t, refusal(make([]byte, wire.MaxPayload-4)), "limit")
	testenv.Must(t, refusal(make([]byte, wire.MaxPayload-5)))
}

func TestAPayloadThatDoesNotFitItsTypeIsRefused(t *testing.T) {
	type line struct {
		N  int     `cbor:"n"`
		ID [2]byte `cbor:"id"`
	}
	type order struct {
		Lines []line `cbor:"lines"`
	}
	type fields = map[string]any
	second := func(f fields) []byte { return encoded(t, fields{"lines": []fields{{"n": 1}, f}}) }
	for _, c := range []struct {
		data    []byte
		mention string
		lenient bool // takes it
	}{
		{second(fields{"unit": "box"}), `"lines.1.unit"`, true},
		{second(fields{"N": 1}), `"lines.1.N"`, true},
		{second(fields{"id": []byte{1}}), `"lines.1.id"`, false},
		{second(fields{"id": []byte{1, 2, 3}}), `"lines.1.id"`, false},
		{second(fields{"id": []int{1, 2, 3}}), `"lines.1.id"`, false},
		{second(fields{"n": "1"}), "cannot unmarshal", false},
		{[]byte("\xa2\x65lines\x80\x65lines\x80"), "duplicate", false},
		{[]byte("\xf6"), "null", false},
		{[]byte("\xf7"), "null", false},
		{[]byte("\xa0\xa0"), "extraneous", false},
		{nil, "no CBOR item", false},
	} {
		wantMention(t, wire.UnmarshalStrict(c.data, new(order)), c.mention)
		if err := wire.Unmarshal(c.data, new(order)); (err == nil) != c.lenient {
			t.Errorf("%x, read leniently, gave %v", c.data, err)
		}
	}
}
