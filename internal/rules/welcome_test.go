package rules_test

import (
	"testing"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

func TestS5S11HelloNamesTheOutboxAndWhatItHasStored(t *testing.T) {
	state := rules.State{Identity: thisOutbox, Last: 30, Settled: 20}
	want := &wire.Hello{Versions: []uint64{1}, From: "clip", To: "notes", Outbox: thisOutbox[:], Settled: 20}
	equal(t, "the hello", state.Hello("clip", "notes"), want)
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

func TestWelcome(t *testing.T) {
	for _, c := range []struct {
		name         string
		welcome      wire.Welcome
		before, want rules.State
	}{
		{"S7 the outbox's own last changes nothing", wire.Welcome{Last: 10}, rules.State{Last: 10}, rules.State{Last: 10}},
		{"S7 a higher one is remembered", wire.Welcome{Last: 11}, rules.State{Last: 10}, rules.State{Last: 10, Floor: 11}},
		{"S7 the highest is kept", wire.Welcome{Last: 11}, rules.State{Floor: 12}, rules.State{Floor: 12}},
		{"S12 a new loss is to be told", wire.Welcome{Lost: 6}, rules.State{Lost: 5}, rules.State{Lost: 6, LostUntold: true}},
		{"S12 a known one is not", wire.Welcome{Lost: 5}, rules.State{Lost: 5}, rules.State{Lost: 5}},
		{"S12 nor is a lower one", wire.Welcome{Lost: 4}, rules.State{Lost: 5}, rules.State{Lost: 5}},
	} {
		state := c.before
		loss := state.Welcome(&c.welcome)
		equal(t, c.name, state, c.want)
		equal(t, c.name+": the loss", loss, c.want.LostUntold)
	}
}
