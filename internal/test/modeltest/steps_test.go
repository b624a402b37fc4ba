package modeltest

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

// steps are what a run picks from, each with its weight.
var steps = []struct {
	name   string
	weight int
	do     func(*model)
}{
	{"enqueue", 20, (*model).enqueue},
	{"reuse an ID", 6, (*model).reuse},
	{"cancel", 6, (*model).cancel},
	{"pause", 10, func(m *model) { time.Sleep(time.Duration(m.random.IntN(25)) * time.Millisecond) }},
	{"start the receiver", 9, (*model).startReceiver},
	{"stop the receiver", 5, (*model).stopReceiver},
	{"stop the sender", 5, (*model).stopSender},
	{"crash the sender", 2, (*model).crashSender},
	{"drain", 3, (*model).drain},
	{"late frames", 8, (*model).replay},
	{"copy the drop files", 4, (*model).copyDrops},
	{"late file", 3, (*model).republish},
	{"spoil a file", 2, (*model).spoilDrop},
	{"lose files", 3, (*model).loseDrops},
	{"lose the receipts", 4, (*model).loseReceipts},
	{"hand over by file", 3, (*model).handOver},
	{"days pass", 4, (*model).passDays},
	{"the clock jumps", 2, (*model).jump},
	{"back up", 4, (*model).backUp},
	{"restore the sender", 3, (*model).restoreSender},
	{"restore the receiver", 3, (*model).restoreReceiver},
}

func (m *model) startReceiver() {
	if m.receiver == nil {
		m.expose()
		m.mayHaveToldOfLoss = m.restoredSinceDrain
		m.receiver = m.Receiver(func(c *receiver.Config) { c.DB = m.inbox })
		m.handle(m.receiver)
		m.route()
		m.Serve(m.receiver)
	}
}

func (m *model) stopReceiver() {
	if m.receiver != nil {
		m.Must(m.receiver.Close())
		m.receiver = nil
	}
}

func (m *model) startSender() {
	if m.sender == nil {
		m.sender = m.Sender(m.configureSender)
	}
}

func (m *model) stopSender() {
	if m.sender != nil {
		m.Must(m.sender.Close())
		m.sender = nil
	}
}

// expose notes that the receiver may have, or may yet get, a copy of each operation as it is now.
func (m *model) expose() {
	for _, o := range m.all {
		o.exposed = true
	}
}

func (m *model) note(id handoff.ID, t task) {
	o := &operation{id: id, task: t, exposed: m.receiver != nil}
	m.all, m.queue = append(m.all, o), append(m.queue, o)
}

func (m *model) newTask(kind int) task {
	m.tokens++
	t := task{Token: m.tokens, Kind: kind, Reject: m.random.IntN(6) == 0}
	if roll := m.random.IntN(60); roll == 0 {
		t.Failures = 1
	} else if roll < 8 {
		t.Retries = 1 + roll%3
	}
	return t
}

func (m *model) enqueue() {
	m.startSender()
	kind := m.random.IntN(len(taskKinds))
	var tasks []task
	var ids []handoff.ID
	for range 1 + m.random.IntN(4) {
		t := m.newTask(kind)
		tasks, ids = append(tasks, t), append(ids, idOf(t.Token))
		m.note(idOf(t.Token), t)
	}
	m.Must(rig.ErrOf(sender.EnqueueAll(m.Ctx, m.sender, taskKinds[kind], tasks, sender.WithIDs(ids))))
}

// reuse enqueues under an earlier ID. That is a new operation only if the outbox
// no longer knows the ID, which cannot change while the transaction is open.
func (m *model) reuse() {
	if len(m.all) == 0 {
		return
	}
	m.collect()
	earlier := m.all[m.random.IntN(len(m.all))]
	id, t := earlier.id, earlier.task
	if m.random.IntN(2) == 0 {
		t = m.newTask(t.Kind)
	}
	var known, err error
	m.Must(m.outbox.Update(func(tx *bbolt.Tx) error {
		_, known = m.sender.Get(id)
		_, err = sender.EnqueueTx(tx, m.sender, taskKinds[t.Kind], t, sender.WithID(id))
		return nil
	}))
	if errors.Is(known, handoff.ErrNotFound) {
		m.Must(err)
		m.note(id, t)
		m.count("IDs used anew")
	} else if holder := m.holder(id); errors.Is(err, handoff.ErrMismatch) != (holder.task != t) || holder.task == t && err != nil {
		m.T.Fatalf("%s names %+v, and enqueueing %+v gave %v", id, holder.task, t, err)
	}
}

// holder returns the newest operation in the outbox with that ID.
func (m *model) holder(id handoff.ID) *operation {
	for _, o := range slices.Backward(m.queue) {
		if o.id == id {
			return o
		}
	}
	m.T.Fatalf("the outbox knows %s, which was never enqueued there", id)
	return nil
}

func (m *model) cancel() {
	if len(m.queue) == 0 {
		return
	}
	m.startSender()
	o := m.holder(m.queue[max(0, len(m.queue)-1-m.random.IntN(5))].id)
	m.cancelled[o.id] = true
	if err := m.sender.Cancel(m.Ctx, o.id); !errors.Is(err, handoff.ErrNotFound) {
		m.Must(err)
	}
	if !o.exposed {
		o.stopped = true
		m.count("cancelled in time for sure")
	}
}

// passDays lets enough time go by for pruning, with each app either running or launched daily.
func (m *model) passDays() {
	for range 1 + m.random.IntN(4) {
		m.setClock(m.Clock.Now().Add(rig.Day))
		if m.random.IntN(4) > 0 {
			m.stopSender()
			m.startSender()
		}
		if m.receiver == nil {
			m.Must(m.Receiver(func(c *receiver.Config) { c.DB = m.inbox }).Close())
		} else {
			m.Must(rig.ErrOf(receiver.Apply(m.Ctx, m.receiver, rig.Write, "", "a transaction sees the date")))
		}
	}
}

func (m *model) jump() {
	dates := []time.Time{m.Clock.Now().Add(-time.Hour), m.Clock.Now().Add(time.Hour), m.Clock.Now().Add(10 * rig.Year)}
	if m.wildClock {
		dates = append(dates, m.Clock.Now().Add(-10*rig.Year), time.Unix(0, 0), time.Date(2300, 1, 1, 0, 0, 0, 0, time.UTC))
	}
	m.setClock(dates[m.random.IntN(len(dates))])
}

func (m *model) setClock(now time.Time) {
	m.collect() // before the sender can prune what the model has not seen
	m.jumps.Add(1)
	m.Clock.Set(now)
}

// snapshot copies a database while its app may be running.
func (m *model) snapshot(db *bbolt.DB) []byte {
	var data bytes.Buffer
	m.Must(db.View(func(tx *bbolt.Tx) error { return rig.ErrOf(tx.WriteTo(&data)) }))
	return data.Bytes()
}

// replace puts a snapshot, or an empty database, in place of one whose app is closed.
func (m *model) replace(db **bbolt.DB, snapshot []byte) {
	path := (*db).Path()
	m.Must(errors.Join((*db).Close(), os.WriteFile(path, snapshot, 0o600)))
	replaced, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second})
	m.Must(err)
	*db = replaced
}

// crashSender loses what the sender has not stored, and its drop files. The
// receiver is stopped first, so that it hears nothing from after the crash.
func (m *model) crashSender() {
	if m.sender == nil || !m.crashes || m.restoresReceiver {
		return
	}
	m.stopReceiver()
	snapshot := m.snapshot(m.outbox)
	m.stopSender()
	m.replace(&m.outbox, snapshot)
	m.Must(m.Endpoint().RemoveDrops(m.Drops()...))
	m.count("crashes")
}

func (m *model) backUp() {
	if m.random.IntN(2) == 0 {
		m.inboxBackup = m.snapshot(m.inbox)
		return
	}
	m.startSender() // so that the outbox has its identity
	m.outboxBackup, m.queueBackup, m.seenBackup = m.snapshot(m.outbox), slices.Clone(m.queue), m.seen
	m.expose()
}

func (m *model) restoreSender() {
	if !m.restoresSender || m.outboxBackup == nil {
		return
	}
	m.stopSender()
	m.replace(&m.outbox, m.outboxBackup)
	m.timelines = append(m.timelines, m.queue)
	m.queue, m.seen = slices.Clone(m.queueBackup), m.seenBackup
	m.count("restored senders")
}

func (m *model) restoreReceiver() {
	if !m.restoresReceiver {
		return
	}
	// S12: two losses are told as one, unless an answer is stored in between.
	if m.mayHaveToldOfLoss {
		m.drain()
	}
	m.stopReceiver()
	m.restoredSinceDrain = true
	before := m.checkJournal()
	if m.random.IntN(4) == 0 {
		m.inboxBackup = nil
	}
	m.replace(&m.inbox, m.inboxBackup)
	after := m.checkJournal()
	for serial := range maps.Keys(before) {
		if _, kept := after[serial]; !kept {
			m.lostAt[serial] = m.losses.Load()
		}
	}
	if !m.restoresSender {
		// Guarantee 5 does not hold if copies from before the loss outlive it. Connections
		// never do, and the sender deletes its files before it stores an answer.
		m.mu.Lock()
		m.tapes, m.copies = nil, nil
		m.mu.Unlock()
		m.Must(m.Endpoint().RemoveDrops(m.republished...))
	}
	m.count("restored receivers")
}
