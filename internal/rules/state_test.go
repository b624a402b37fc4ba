package rules_test

import (
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

var (
	accepted  = &wire.Result{Status: wire.Accepted}
	rejected  = &wire.Result{Status: wire.Rejected}
	forgotten = &wire.Result{Status: wire.Forgotten}
)

func TestEnqueue(t *testing.T) {
	for _, c := range []struct {
		name        string
		last, floor uint64
		want        uint64
	}{
		{"S7 the clock is highest", 10, 20, 100},
		{"S7 the previous stamp is", 300, 200, 301},
		{"S7 the receiver's last is", 200, 300, 301},
	} {
		state := rules.State{Last: c.last, Floor: c.floor}
		op := &rules.Operation{Payload: make([]byte, 5)}
		state.Enqueue(op, time.UnixMicro(100))
		equal(t, c.name, op.Stamp, c.want)
		equal(t, c.name+": S8 after", op.After, c.last)
		equal(t, c.name+": the state", state, rules.State{Last: c.want, Floor: c.floor, EnqueuedCount: 1, Bytes: 5})
	}
}

func TestS10SettleCountsTheOldestOperation(t *testing.T) {
	state := rules.State{Last: 20, EnqueuedCount: 2, Bytes: 12}
	state.Settle(&rules.Operation{Stamp: 10, Payload: make([]byte, 5), Result: accepted}, false, false)
	equal(t, "settled", state.Settled, 10)
	equal(t, "what is left", state.Unsettled(), rules.Tally{Count: 1, Bytes: 7})

	state.Settle(&rules.Operation{Stamp: 20, StandIn: true, Result: rejected}, false, false)
	equal(t, "what is left after a stand-in of unknown size", state.Unsettled(), rules.Tally{})
}

func TestS4SettleHoldsWhatTheAppHasYetToHear(t *testing.T) {
	for _, c := range []struct {
		name                       string
		result                     *wire.Result
		watched, hasOnResult, told bool

		hold    bool
		refused uint64
		unseen  rules.Tally
	}{
		{name: "accepted, and nobody watches", result: accepted},
		{name: "rejected", result: rejected, hold: true, refused: 1},
		{name: "forgotten, in a tool", result: forgotten, watched: true, hold: true, refused: 1},
		{name: "rejected, and told by Wait", result: rejected, told: true},
		{name: "accepted, and told by OnResult", result: accepted, watched: true, hasOnResult: true, told: true},
		{name: "accepted, before OnResult has it", result: accepted, watched: true, hasOnResult: true, hold: true},
		{name: "accepted, in a tool", result: accepted, watched: true, hold: true, unseen: rules.Tally{Count: 1, Bytes: 5}},
	} {
		t.Run(c.name, func(t *testing.T) {
			state := rules.State{ExpectsOnResult: c.watched}
			op := &rules.Operation{Payload: make([]byte, 5)}
			state.Enqueue(op, noon)
			op.Result = c.result
			equal(t, "hold", state.Settle(op, c.told, c.hasOnResult), c.hold)
			equal(t, "refused", state.Refused, c.refused)
			equal(t, "unseen", state.HeldForOnResult, c.unseen)
		})
	}
}

func TestReleasePayloadCountsOnlyRefusals(t *testing.T) {
	state := rules.State{Refused: 3}
	for _, answer := range []*wire.Result{accepted, rejected, forgotten} {
		state.ReleasePayload(answer)
	}
	equal(t, "refused", state.Refused, 1)
}

func TestAnOnResultClearsTheCountOfWhatWasHeldForIt(t *testing.T) {
	state := rules.State{HeldForOnResult: rules.Tally{Count: 1, Bytes: 5}}
	state.ExpectOnResult()
	equal(t, "the state", state, rules.State{ExpectsOnResult: true})
}

func TestNoOnResultIsExpectedOncePendingAndHeldWorkPassTheCap(t *testing.T) {
	watched := rules.State{EnqueuedCount: 1, Bytes: 10, ExpectsOnResult: true, HeldForOnResult: rules.Tally{Count: 2, Bytes: 20}}
	unwatched := rules.State{EnqueuedCount: 1, Bytes: 10}
	for _, c := range []struct {
		name         string
		limit        rules.Tally
		before, want rules.State
	}{
		{"at the cap", rules.Tally{Count: 3, Bytes: 30}, watched, watched},
		{"one operation over", rules.Tally{Count: 2, Bytes: 30}, watched, unwatched},
		{"one byte over", rules.Tally{Count: 3, Bytes: 29}, watched, unwatched},
		{"stopped already", rules.Tally{}, unwatched, unwatched},
	} {
		state := c.before
		stopped := state.StopExpectingPast(c.limit)
		equal(t, c.name, state, c.want)
		equal(t, c.name+": whether it has just stopped", stopped, c.before != c.want)
	}
}

func TestATallyCountsOperationsAndTheirPayloads(t *testing.T) {
	op := &rules.Operation{Payload: make([]byte, 5)}
	three := rules.TallyOf([]*rules.Operation{op, op, op})
	equal(t, "three less one", three.Minus(rules.Tally{Count: 1, Bytes: 5}), rules.Tally{Count: 2, Bytes: 10})
}

func TestEntryPrunable(t *testing.T) {
	const cutoff = 100
	for _, c := range []struct {
		name        string
		entry       rules.Entry
		hasOnResult bool
		want        bool
	}{
		{"S10 old and told", rules.Entry{Result: rejected, Age: 99}, true, true},
		{"S10 not older than the cutoff", rules.Entry{Result: accepted, Age: 100}, false, false},
		{"S2 pending", rules.Entry{}, false, false},
		{"S4 a refusal that is held", rules.Entry{Result: rejected, Held: true}, false, false},
		{"S4 held for an OnResult", rules.Entry{Result: accepted, Held: true}, true, false},
		{"S10 held for an OnResult that is gone", rules.Entry{Result: accepted, Held: true}, false, true},
	} {
		equal(t, c.name, c.entry.Prunable(cutoff, c.hasOnResult), c.want)
	}
}

func TestS5S11HelloNamesTheOutboxAndWhatItHasStored(t *testing.T) {
	state := rules.State{Identity: thisOutbox, Last: 30, Settled: 20}
	want := &wire.Hello{Versions: []uint64{1}, From: "clip", To: "notes", Outbox: thisOutbox[:], Settled: 20}
	equal(t, "the hello", state.Hello("clip", "notes"), want)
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
