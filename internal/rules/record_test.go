package rules_test

import (
	"testing"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

func TestR15AKeyKeepsTheSenderAndTheIDApart(t *testing.T) {
	key := rules.Key{From: "clip", ID: "a1"}
	equal(t, "the bytes", string(key.AppendTo([]byte("before "))), "before clip\x00a1")
}

func TestLookup(t *testing.T) {
	replay := wire.Result{Status: wire.Accepted, Body: []byte{7}, Replayed: true}
	for _, c := range []struct {
		name  string
		facts *rules.Facts
		want  wire.Result
	}{
		{"R16 no record", given(), wire.Result{Status: wire.Unknown}},
		{"R16 only failures", given(failed(1, 0)), wire.Result{Status: wire.Unknown}},
		{"R16 a start", given(started), wire.Result{Status: wire.InProgress}},
		{"R16 a result", given(acceptedFor()), replay},
		{"R16 a result after a start", given(acceptedFor(), started), replay},
	} {
		record := c.facts.Record
		equal(t, c.name, record.Lookup(), c.want)
		equal(t, c.name+": the record afterwards", record, c.facts.Record)
	}
}

func TestRecordPrunable(t *testing.T) {
	const cutoff = 100
	settled := map[rules.OutboxID]uint64{thisOutbox: 20, otherOutbox: 19}
	for _, c := range []struct {
		name   string
		record rules.Record
		want   bool
	}{
		{"P3 old and settled", rules.Record{Age: 99, Answered: []rules.Origin{thisCopy}}, true},
		{"P3 old and from a plain sender", rules.Record{Age: 99}, true},
		{"P3 not older than the cutoff", rules.Record{Age: 100}, false},
		{"P3 one of two copies is not settled", rules.Record{Answered: []rules.Origin{thisCopy, otherCopy}}, false},
		{"P3 a start stands", rules.Record{Starts: 1}, false},
	} {
		got := c.record.Prunable(cutoff, func(outbox rules.OutboxID) uint64 { return settled[outbox] })
		equal(t, c.name, got, c.want)
	}
}
