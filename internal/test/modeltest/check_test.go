package modeltest

import (
	"errors"
	"slices"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/sender"
)

// collect reads the answers that the sender has and the model has not seen.
func (m *model) collect() {
	m.startSender()
	if m.onResult {
		results := rows[answer](m, m.outbox, resultsBucket)
		if len(results) > len(m.queue) {
			m.T.Fatalf("OnResult has consumed %d answers to %d operations", len(results), len(m.queue))
		}
		for i, a := range results {
			m.told(m.queue[i], a)
		}
		m.seen = len(results)
		return
	}
	for ; m.seen < len(m.queue); m.seen++ {
		o := m.queue[m.seen]
		entry, err := m.sender.Get(o.id)
		if errors.Is(err, handoff.ErrNotFound) && len(m.timelines) > 0 {
			continue // the backup held its answer, and has been pruned since
		}
		m.Must(err)
		if errors.Is(entry.Err, handoff.ErrPending) {
			return
		}
		m.told(o, answerOf(entry))
		if entry.Err != nil {
			m.Must(m.sender.Dismiss(m.Ctx, o.id))
		}
	}
}

func (m *model) told(o *operation, a answer) {
	if a.ID != o.id {
		m.T.Fatalf("the answer for %s came in place of that for %s", a.ID, o.id)
	}
	if !slices.Contains(o.answers, a) {
		o.answers = append(o.answers, a)
		m.count("answers: " + a.Status)
	}
}

// drain checks guarantee 3, that the queue empties once both apps are open, and then all the others.
func (m *model) drain() {
	defer m.faultRate.Store(m.faultRate.Swap(0))
	m.startReceiver()
	m.startSender()
	// An answer on this connection also shows that its welcome has been read.
	last := m.newTask(0)
	m.note(idOf(last.Token), last)
	m.Must(rig.ErrOf(sender.Enqueue(m.Ctx, m.sender, taskKinds[0], last, sender.WithID(idOf(last.Token)))))
	m.Must(m.sender.Flush(m.Ctx))
	m.Eventually("the app has been told all", func() bool {
		m.collect()
		return m.seen == len(m.queue) && !m.sender.Status().Lost
	})
	m.restoredSinceDrain, m.mayHaveToldOfLoss = false, false
	journal := m.checkJournal()
	for _, o := range m.all {
		for _, a := range o.answers {
			m.checkAnswer(o, a, journal)
		}
	}
	if !m.restoresReceiver && m.losses.Load() > 0 {
		m.T.Fatal("the sender was told of a loss, and the receiver's store is intact")
	}
}

// checkJournal checks guarantee 1, and returns the surviving effects by serial number.
func (m *model) checkJournal() map[int64]effect {
	journal := rows[effect](m, m.inbox, effectsBucket)
	allowed, enqueued := map[task]int{}, map[task]int{}
	for _, o := range m.all {
		enqueued[o.task]++
		if m.mayHaveRun(o) {
			allowed[o.task]++
		}
	}
	bySerial, previous := map[int64]effect{}, map[task]effect{}
	for _, e := range journal {
		allowed[e.Task]--
		if allowed[e.Task] < 0 {
			m.T.Fatalf("the effect %+v is one too many", e)
		}
		if p, again := previous[e.Task]; again && p.Jumps == e.Jumps && !m.restoresReceiver {
			m.T.Fatalf("%+v ran again within the retention period", e)
		}
		bySerial[e.Serial], m.effects[e.Serial], previous[e.Task] = e, e, e
	}
	// Each history of the outbox has an order of its own.
	for _, queue := range append(slices.Clone(m.timelines), m.queue) {
		rest := queue
		for _, e := range journal {
			same := func(o *operation) bool { return o.task == e.Task }
			if m.restoresSender && (enqueued[e.Task] > 1 || !slices.ContainsFunc(queue, same)) {
				continue
			}
			if e.Task.Kind == externalKind && (m.restoresSender || m.restoresReceiver) {
				continue // a call that was cut short is made again, even if it is stale by then
			}
			i := slices.IndexFunc(rest, same)
			if i < 0 {
				m.T.Fatalf("the effect %+v is out of order", e)
			}
			rest = rest[i+1:]
		}
	}
	return bySerial
}

// mayHaveRun is false if the sender was promised that the operation has no effect.
func (m *model) mayHaveRun(o *operation) bool {
	if o.task.Reject || o.stopped {
		return false
	}
	// With both restored, a refusal can be forgotten on both sides.
	return m.restoresSender && m.restoresReceiver || !slices.ContainsFunc(o.answers, func(a answer) bool {
		return a.Status != "accepted" && a.Status != "forgotten"
	})
}

// checkAnswer checks guarantees 2, 4 and 5.
func (m *model) checkAnswer(o *operation, a answer, journal map[int64]effect) {
	sameID := func(differs func(*operation) bool) bool {
		return slices.ContainsFunc(m.all, func(other *operation) bool { return other.id == o.id && differs(other) })
	}
	var right bool
	switch a.Status {
	case "accepted":
		_, survives := journal[a.Serial]
		right = m.effects[a.Serial].Task == o.task && (survives || m.restoresReceiver)
		if right && !survives && !m.restoresSender {
			m.count("losses that must be told")
			if m.losses.Load() <= m.lostAt[a.Serial] {
				m.T.Fatalf("the effect of %s was lost, and the sender was not told", o.id)
			}
		}
	case rig.Refusal:
		right = o.task.Reject
	case handoff.CodeCancelled:
		right = m.cancelled[o.id]
	case "mismatch":
		right = sameID(func(other *operation) bool { return other.task != o.task })
	case handoff.CodeStale, "forgotten":
		right = m.restoresSender || m.restoresReceiver
	}
	if first := o.answers[0]; !m.restoresReceiver && a != first && a.Status != "forgotten" {
		right = false
	}
	if !right {
		m.T.Fatalf("%s, which is %+v, got the untrue answer %+v, of %+v", o.id, o.task, a, o.answers)
	}
}

// checkDropsAlone shows that a sender that has closed need never run again,
// whatever became of its earlier files and receipts. That does not hold if the
// receiver starts on a restored store, and a restored sender's work may be stale.
func (m *model) checkDropsAlone() {
	if m.restoresSender || m.restoresReceiver {
		return
	}
	m.stopReceiver() // or it could set a file aside just as the sender closes
	m.startSender()
	m.tokens++
	last := task{Token: m.tokens}
	m.note(idOf(last.Token), last)
	m.Must(rig.ErrOf(sender.Enqueue(m.Ctx, m.sender, taskKinds[0], last, sender.WithID(idOf(last.Token)))))
	m.stopSender()
	m.startReceiver()
	m.Eventually("the last operation has run", func() bool {
		return slices.ContainsFunc(rows[effect](m, m.inbox, effectsBucket), func(e effect) bool { return e.Task == last })
	})
	m.count("hand-overs by file alone")
}
