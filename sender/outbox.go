package sender

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"

	"github.com/localhandoff/handoff/internal/outcome"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// The outbox's tables, besides the store's ledger, which is the index by ID.
// docs/storage.md gives their rows.
const (
	queueTable  = store.FirstTable + iota // pending operations, a run of them in each row
	heldTable                             // by stamp: finished operations of which the app has not been told
	cancelTable                           // by stamp: requests to cancel
)

// mergeBelow is the number of operations from which a commit is worth having to themselves.
const mergeBelow = 128

var (
	tables   = []string{"queue", "held", "cancels"}
	stateKey = []byte("state")
)

// state is the outbox's one row of counters. Answers are taken in order, so the
// pending operations are those with stamps above settled, up to last.
type state struct {
	identity [16]byte
	last     uint64 // the newest stamp
	settled  uint64 // the newest stamp whose answer is stored
	floor    uint64 // the receiver's last, if it was ever above ours
	dropped  uint64 // the newest stamp that has been put in a drop file
	lost     uint64 // the receiver's lost

	enqueued, finished uint64 // counts since the outbox was made
	bytes              uint64 // in pending payloads
	refused            uint64 // held operations that were not accepted

	lostUntold bool // OnLost has yet to hear of lost
	watched    bool // the app has had an OnResult, so a program without one holds accepted answers for it

	unseen tally // the accepted operations that such programs have held since an OnResult last had the outbox
}

// A tally is some operations, and the bytes in their payloads.
type tally struct{ count, bytes uint64 }

func newOutbox(tx *store.Tx) {
	var s state
	_, _ = rand.Read(s.identity[:]) // never fails
	s.put(tx)
}

func getState(tx *store.Tx) state {
	f := tx.Rows(store.Meta).Need(stateKey)
	s := state{
		[16]byte(f.Fixed(16)), f.Uint(), f.Uint(), f.Uint(), f.Uint(), f.Uint(),
		f.Uint(), f.Uint(), f.Uint(), f.Uint(), f.Bool(), f.Bool(), tally{},
	}
	if f.More() {
		s.unseen = tally{f.Uint(), f.Uint()}
	}
	return s
}

func (s *state) put(tx *store.Tx) {
	row := append(tx.Buffer(128), s.identity[:]...)
	row = store.AppendUints(row, s.last, s.settled, s.floor, s.dropped, s.lost, s.enqueued, s.finished, s.bytes, s.refused)
	row = store.AppendBool(store.AppendBool(row, s.lostUntold), s.watched)
	if s.unseen.count > 0 {
		row = store.AppendUints(row, s.unseen.count, s.unseen.bytes)
	}
	tx.Rows(store.Meta).Put(stateKey, row)
}

// An indexRow is what outlasts an operation's payload.
type indexRow struct {
	stamp       uint64
	fingerprint [sha256.Size]byte
	kind        string

	result *wire.Result // nil while pending
	age    uint64
	held   bool
}

func indexKey(tx *store.Tx, id string) []byte { return append(tx.Buffer(len(id)), id...) }

func stampKey(stamp uint64) []byte { return binary.BigEndian.AppendUint64(nil, stamp) }

func (r *indexRow) put(tx *store.Tx, id string) {
	size := 64 + len(r.kind)
	if r.result != nil {
		size += outcome.Size(r.result)
	}
	row := append(store.AppendUints(tx.Buffer(size), r.stamp), r.fingerprint[:]...)
	if row = store.AppendBytes(row, r.kind); r.result != nil {
		row = store.AppendBool(store.AppendUints(row, r.age), r.held)
		row = outcome.Append(store.AppendBool(row, r.result.Replayed), r.result)
	}
	tx.Ledger().Put(indexKey(tx, id), row)
}

// readIndexHead reads all but the result, and returns the fields that hold that, if there is one.
func readIndexHead(row []byte) (r indexRow, result *store.Fields) {
	f := store.Read(row)
	r = indexRow{stamp: f.Uint(), fingerprint: [sha256.Size]byte(f.Fixed(sha256.Size)), kind: f.Text()}
	if !f.More() {
		return r, nil
	}
	r.age, r.held = f.Uint(), f.Bool()
	return r, f
}

func getIndex(tx *store.Tx, id string) (r indexRow, found bool) {
	row := tx.Ledger().Get(indexKey(tx, id))
	if row == nil {
		return r, false
	}
	r, f := readIndexHead(row)
	if f != nil {
		replayed := f.Bool()
		r.result = new(outcome.Read(f))
		r.result.ID, r.result.Replayed = id, replayed
	}
	return r, true
}

// An outbox is the state as one write transaction sees and changes it.
type outbox struct {
	state
	tx       *store.Tx
	sender   *Sender
	original state

	added      []*item
	withAnswer bool     // store the answers that are waiting, too
	recorded   []*item  // the answers that were stored
	released   []uint64 // the stamps that can leave Sender.told
}

// outboxOf returns the outbox that the jobs of tx share.
func (s *Sender) outboxOf(tx *store.Tx) *outbox {
	if o, ok := tx.State.(*outbox); ok {
		return o
	}
	o := &outbox{state: getState(tx), tx: tx, sender: s}
	o.original, tx.State = o.state, o
	tx.OnFlush(o.flush)
	tx.Finally(o.publish)
	return o
}

// reload changes nothing. Any transaction that reads the state passes it on to the rest of the sender.
func (s *Sender) reload(tx *store.Tx) error {
	s.outboxOf(tx)
	return nil
}

// update runs fn as the store's Do does.
func (s *Sender) update(ctx context.Context, fn func(*outbox) error) error {
	return s.store.Do(ctx, func(tx *store.Tx) error { return fn(s.outboxOf(tx)) })
}

func (o *outbox) flush() {
	// Answers ride on a commit that is being made anyway, unless OnResult must see them.
	if o.withAnswer || len(o.added) > 0 && !o.tx.Borrowed() && o.sender.config.OnResult == nil {
		o.recordAnswers(false)
	}
	o.appendToQueue(o.added)
	if o.state != o.original || o.unconfirmed() {
		o.put(o.tx)
	}
}

// unconfirmed reports whether the app has enqueued in a commit that has not been
// seen to succeed. If its last sync failed, it is visible but must be synced
// again before anything is sent.
func (o *outbox) unconfirmed() bool {
	s := o.sender
	if s.config.DB == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stored.identity == o.identity && o.last > s.stored.last
}

// publish lets the rest of the sender see a commit, now that it is synced.
func (o *outbox) publish(committed bool) {
	if !committed {
		return
	}
	s := o.sender
	s.mu.Lock()
	defer s.mu.Unlock()
	// The app's transactions report late and in any order, and only ever enqueue.
	last, enqueued := max(s.stored.last, o.last), max(s.stored.enqueued, o.enqueued)
	news := last > s.stored.last || o.settled > s.stored.settled && s.window.loaded < last || o.settled == last && len(o.recorded) > 0
	if !o.tx.Borrowed() {
		s.stored = o.state
		s.forget(o.recorded, o.released)
		s.window.extend(o.added)
	}
	s.stored.last, s.stored.enqueued = last, enqueued
	// A few operations wait for the commit that is about to begin, and travel with
	// its operations. Their callers then share commits from here on, on both sides.
	if n := len(o.added); n > 0 && n < mergeBelow && !o.tx.Borrowed() && s.store.Postpone(s.ungate) {
		s.window.gate = o.added[0].Stamp
	} else if news {
		s.toSend.Raise()
	}
	s.statusChanged()
}

func (s *Sender) ungate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.window.gate = 0
	s.toSend.Raise()
}
