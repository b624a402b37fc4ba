package rules_test

import (
	"testing"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

func TestCheckHello(t *testing.T) {
	for _, c := range []struct {
		name  string
		first wire.Message
		want  string
	}{
		{"V1 one version in common is enough", &wire.Hello{Versions: []uint64{2, 1}, To: "notes"}, ""},
		{"V1 no version in common", &wire.Hello{Versions: []uint64{2}, To: "notes"}, wire.UnsupportedVersion},
		{"M3 meant for another app", &wire.Hello{Versions: []uint64{1}, To: "mail"}, wire.WrongReceiver},
		{"D10 the version is checked first", &wire.Hello{Versions: []uint64{2}, To: "mail"}, wire.UnsupportedVersion},
		{"M4 not a hello", &wire.Op{}, wire.BadMessage},
	} {
		hello, err := rules.CheckHello("notes", c.first)
		equal(t, c.name, codeOf(err), c.want)
		equal(t, c.name+": whether it is returned", hello == c.first, c.want == "")
	}
}

func TestCheckRequest(t *testing.T) {
	for _, c := range []struct {
		name      string
		request   wire.Message
		hasOutbox bool
		want      string
	}{
		{"M4 a stamp with an outbox", &wire.Op{Stamp: 1}, true, ""},
		{"M4 a stamp without one", &wire.Op{Stamp: 1}, false, wire.BadMessage},
		{"M4 a plain operation needs none", &wire.Op{}, false, ""},
		{"M4 nor does a lookup", &wire.Lookup{}, false, ""},
		{"M4 settle does", &wire.Settle{UpTo: 11}, false, wire.BadMessage},
		{"P2 settle up to last", &wire.Settle{UpTo: 10}, true, ""},
		{"P2 settle above last", &wire.Settle{UpTo: 11}, true, wire.BadSettle},
		{"M4 a second hello", &wire.Hello{}, true, wire.BadMessage},
		{"M4 a result", &wire.Result{}, true, wire.BadMessage},
		{"F9 the sender's error", &wire.Error{Code: wire.Timeout}, true, notSentBack},
	} {
		err := rules.CheckRequest(c.request, c.hasOutbox, rules.Marks{Last: 10})
		equal(t, c.name, codeOf(err), c.want)
	}
}

func TestCheckWelcome(t *testing.T) {
	const highestLast = 1<<52 + 1<<51
	for _, c := range []struct {
		name  string
		first wire.Message
		want  string
	}{
		{"S7 the highest last", &wire.Welcome{Version: 1, Name: "notes", Last: highestLast}, ""},
		{"S7 a last that would use up the stamps", &wire.Welcome{Version: 1, Name: "notes", Last: highestLast + 1}, wire.BadMessage},
		{"M7 a version that was not offered", &wire.Welcome{Version: 2, Name: "notes"}, wire.UnsupportedVersion},
		{"M7 another app", &wire.Welcome{Version: 1, Name: "mail"}, wire.WrongReceiver},
		{"M7 not a welcome", &wire.Result{}, wire.BadMessage},
		{"F9 the receiver's error", &wire.Error{Code: wire.Unavailable}, notSentBack},
	} {
		welcome, err := rules.CheckWelcome("notes", c.first)
		equal(t, c.name, codeOf(err), c.want)
		equal(t, c.name+": whether it is returned", welcome == c.first, c.want == "")
	}
}

func TestCheckResult(t *testing.T) {
	for _, c := range []struct {
		name    string
		message wire.Message
		want    string
	}{
		{"M7 a result", &wire.Result{}, ""},
		{"M7 a second welcome", &wire.Welcome{}, wire.BadMessage},
		{"F9 the receiver's error", &wire.Error{Code: wire.Unavailable}, notSentBack},
	} {
		result, err := rules.CheckResult(c.message)
		equal(t, c.name, codeOf(err), c.want)
		equal(t, c.name+": whether it is returned", result == c.message, c.want == "")
	}
}
