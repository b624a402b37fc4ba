package conformance

import (
	"bytes"
	"slices"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// Whatever the case, each frame from a sender is checked here against what the
// sender was asked and told, whether it came by a connection or in a drop file.

func (t *trial) inspectHello(h *wire.Hello) {
	s := &t.stage
	t.check("M1", h.From == senderName && h.To == receiverName && slices.Contains(h.Versions, wire.Version), "hello has the wrong names or versions")
	if !t.claimed("outbox") {
		t.check("", h.Outbox == nil, "hello has an outbox, but the profile is plain")
		return
	}
	t.check("S5", h.Outbox != nil && (s.outbox == nil || bytes.Equal(h.Outbox, s.outbox)), "the outbox is %x, and was %x", h.Outbox, s.outbox)
	s.outbox = h.Outbox
	t.inspectSettled(h.Settled)
}

func (t *trial) inspectSettled(upTo uint64) {
	t.check("S11", upTo <= t.stage.answered, "it settles %d, but its last final answer was to %d", upTo, t.stage.answered)
	t.stage.settled = max(t.stage.settled, upTo)
}

func (t *trial) jobIndex(o *wire.Op) int {
	i := slices.IndexFunc(t.stage.jobs, func(j *job) bool { return j.ID == o.ID })
	t.check("S1", i >= 0, "no operation was enqueued as %q", o.ID)
	return i
}

func (t *trial) inspectOp(o *wire.Op) {
	i := t.jobIndex(o)
	j := t.stage.jobs[i]
	asked := wire.Op{Kind: j.Kind, Payload: j.payload(), Resource: j.Resource, IfVersion: j.IfVersion}
	t.check("S1", rules.FingerprintOf(o) == rules.FingerprintOf(&asked) && orZero(o.Deadline) == j.Deadline, "%q is not what was enqueued", o.ID)
	if j.first == nil {
		j.first = o
	}
	t.check("S1", o.Stamp == j.first.Stamp, "the stamp of %q was %d before", o.ID, j.first.Stamp)
	if !t.claimed("outbox") {
		t.check("F11", o.Stamp == 0, "a stamp came without an outbox")
		return
	}
	t.check("S7", o.Stamp != 0, "%q has no stamp", o.ID)
	if i == 0 {
		t.check("S8", o.After == 0, "the first operation has after")
		return
	}
	before := t.stage.jobs[i-1]
	t.check("S8", before.first != nil, "%q came before %q", o.ID, before.ID)
	t.check("S7", o.Stamp > before.first.Stamp, "the stamp is not above the one before, %d", before.first.Stamp)
	t.check("S8", o.After == before.first.Stamp || o.After == 0 && before.answered, "after is %d, not %d", o.After, before.first.Stamp)
}

func orZero(p *uint64) uint64 {
	if p == nil {
		return 0
	}
	return *p
}
