package cborjson

import (
	"bytes"
	"encoding/hex"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

func TestSpellingsOfOneValueGiveTheSameBytes(t *testing.T) {
	for want, spellings := range map[string][]string{
		"00":                     {"0", "-0", "0.0", "-0.0", "0e999999999"},
		"01":                     {"1", "1.0", "1e0", "10E-1", " 1\r\n"},
		"38ff":                   {"-256", "-2.56e2"},
		"1b0020000000000001":     {"9007199254740993", "9007199254740993.0", "9.007199254740993e15"},
		"1bffffffffffffffff":     {"18446744073709551615", "18446744073709551615.0"},
		"3bffffffffffffffff":     {"-18446744073709551616"},
		"c249010000000000000000": {"18446744073709551616"},
		"f93e00":                 {"1.5", "15e-1"},
		"fb3fb999999999999a":     {"0.1"},
		"fb7e37e43c8800759c":     {"1e300"},
		"64f09f9880":             {`"😀"`, `"\ud83d\ude00"`},
		"a2616201626161820280":   {`{"aa":[2,[]],"b":1}`, `{ "\u0062" : 1, "aa" : [ 2.0, [ ] ] }`},
		"84f6f5f4a0":             {"[null,true,false,{}]"},
	} {
		for _, text := range spellings {
			if got, err := FromJSON([]byte(text), wire.MaxPayload); err != nil || hex.EncodeToString(got) != want {
				t.Errorf("%s gives %x, %v; want %s", text, got, err, want)
			}
		}
	}
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestBadJSONIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "no JSON value",
		`{"a":1`:                            "not complete",
		`[1,`:                               "not complete",
		`{"x":{"a":1,"\u0061":2}}`:          `"a" is given twice`,
		`"\ud800"`:                          "surrogate",
		`"\udc00 "`:                         "surrogate",
		"\"caf\xe9\"":                       "invalid UTF-8",
		`{} {}`:                             "text follows",
		`1,`:                                "text follows",
		`[1,]`:                              "at byte 3",
		`{a:1}`:                             "at byte 2",
		`NaN`:                               "at byte 1",
		`007`:                               "text follows",
		`1e999`:                             "out of the range",
		`1e-999`:                            "out of the range",
		strings.Repeat("9", 4097):           "longer than 4096",
		nested(65):                          "more than 64 deep",
		`"` + strings.Repeat("x", 99) + `"`: "limit",
	} {
		if _, err := FromJSON([]byte(text), 100); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q gives %v, want %q", text, err, want)
		}
	}
}

func TestWhatJSONCannotShowIsDiagnosed(t *testing.T) {
	for data, want := range map[string]string{
		"a1616142cafe":   `{"a": h'cafe'}`,
		"a10102":         "{1: 2}",
		"a1f602":         "{null: 2}",
		"a2616101616102": `{"a": 1, "a": 2}`,
		"81f7":           "[undefined]",
		"f0":             "simple(16)",
		"f97e00":         "NaN",
		"f9fc00":         "-Infinity",
		"c11a514b67b0":   "1(1363896240)",
		"d820617f":       `32("\u007f")`,
		"61ff":           "/ not valid CBOR / h'61ff'",
		"0102":           "/ not valid CBOR / h'0102'",
	} {
		raw, _ := hex.DecodeString(data)
		if text, err := ToJSON(raw); err == nil {
			t.Errorf("%s is shown as the JSON %s", data, text)
		}
		if got := Diagnose(raw); got != want {
			t.Errorf("%s is shown as %s, want %s", data, got, want)
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-2.5,"<\u001b\u009b\u202e>"],"":null}`, "-18446744073709551617", "1e300", "5e-324", nested(64)} {
		f.Add(seed)
		_, err := FromJSON([]byte(seed), wire.MaxPayload)
		testenv.Must(f, err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := FromJSON([]byte(text), wire.MaxPayload)
		if err != nil {
			return
		}
		shown, err := ToJSON(first)
		testenv.Must(t, err)
		second, err := FromJSON([]byte(shown), wire.MaxPayload)
		testenv.Must(t, err)
		// A float that rounded to a whole number comes back as an integer, and is shown the same.
		if again, _ := ToJSON(second); again != shown || strings.ContainsAny(shown, "\n\x1b\u009b\u202e") {
			t.Errorf("%q is shown as %q, and then as %q", text, shown, again)
		}
	})
}

func TestLinesReadTheSameHoweverTheyWereSaved(t *testing.T) {
	for text, wantLines := range map[string][]int{
		"1\n\"é\"\n":                              {1, 2},
		"\ufeff1\r\n\r\n \t\n\"é\"":               {1, 4},
		"\xff\xfe1\x00\n\x00\"\x00\xe9\x00\"\x00": {1, 2},
	} {
		payloads, lines, err := ReadLines(strings.NewReader(text))
		if err != nil || !slices.Equal(lines, wantLines) || string(payloads[0])+string(payloads[1]) != "\x01\x62é" {
			t.Errorf("%q gives %x on lines %v, %v", text, payloads, lines, err)
		}
	}
	if _, _, err := ReadLines(strings.NewReader("\ufeff1\n\"\xff\"\n")); err == nil || !strings.HasPrefix(err.Error(), "line 2: ") {
		t.Errorf("invalid UTF-8 after a byte-order mark gives %v", err)
	}
}

type endless []byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat(e, len(p)/len(e))), nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for want, in := range map[string]io.Reader{"line 1: the JSON is longer": endless(" "), "line 10: bad JSON": endless("x\n")} {
		if _, _, err := ReadLines(in); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
