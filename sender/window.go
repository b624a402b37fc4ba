package sender

import (
	"cmp"
	"slices"
	"time"

	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

const (
	// windowBytes bounds the operations in memory, from when they are loaded until
	// their answers are stored. One more may be added while there is any room.
	windowBytes = 8 << 20
	// After a wait the window opens to this many, and one more with each answer.
	// So a handler that often says "not now" does not have the whole window sent each time.
	reopenTo = 64
)

// A window holds the oldest pending operations, and the rules for sending them.
// It does no I/O.
type window struct {
	items    []*item
	bytes    int
	loaded   uint64 // the newest stamp that has entered
	answered uint64 // the newest stamp that has left
	gate     uint64 // if not 0, operations from this stamp on wait for the commit in hand
	count    uint64 // all answers ever taken

	sent    int      // items[:sent] are in flight
	discard []string // the IDs of answers in flight before those, which no longer count
	limit   int      // of operations in flight; 0 for none

	why     *wire.Result // the oldest operation's answer, if it was not final
	resume  time.Time    // when it may be sent again
	backoff wait.Backoff

	recall     bool // the connection should be given up
	sentCancel bool // it is known to have gone out cancelled
}

func (w *window) room() int { return windowBytes - w.bytes }

// extend adds synced operations, as long as they follow on and there is room.
func (w *window) extend(items []*item) {
	for _, it := range items {
		if it.After != w.loaded || w.room() <= 0 {
			return
		}
		w.items, w.bytes, w.loaded = append(w.items, it), w.bytes+it.cost(), it.Stamp
	}
}

// reconnect starts over at the oldest operation.
func (w *window) reconnect() {
	w.sent, w.discard, w.limit, w.why, w.resume, w.recall = 0, nil, 0, nil, time.Time{}, false
}

func (w *window) inFlight() int { return w.sent + len(w.discard) }

// next adds to ops what may be sent now, up to about limit bytes.
func (w *window) next(ops []wire.Op, limit int, now time.Time) []wire.Op {
	if len(w.discard) > 0 || now.Before(w.resume) {
		return ops
	}
	for limit > 0 && w.sent < len(w.items) && (w.limit == 0 || w.sent < w.limit) {
		it := w.items[w.sent]
		if w.gate != 0 && it.Stamp >= w.gate {
			break
		}
		if w.sent == 0 {
			w.sentCancel = it.Cancel
		}
		ops, limit = append(ops, outgoing(it, w.answered)), limit-it.cost()
		w.sent++
	}
	return ops
}

// outgoing leaves out after once the operation before has its answer. A
// receiver that was restored might otherwise wait for that one for ever.
func outgoing(it *item, answered uint64) wire.Op {
	op := it.Op
	if op.After <= answered {
		op.After = 0
	}
	return op
}

// take applies the next answer, and returns the operation that it finishes, if any.
func (w *window) take(result *wire.Result, now time.Time) (*item, error) {
	var due string
	switch {
	case len(w.discard) > 0:
		due = w.discard[0]
	case w.sent > 0:
		due = w.items[0].ID
	}
	if result.ID != due {
		return nil, wire.Errorf(wire.BadMessage, "an answer for %q came when the one due was for %q", result.ID, due)
	}
	if len(w.discard) > 0 {
		w.discard = w.discard[1:]
		return nil, nil
	}
	if !result.Status.Final() {
		for _, it := range w.items[1:w.sent] {
			w.discard = append(w.discard, it.ID)
		}
		w.sent, w.limit, w.why, w.resume = 0, 1, result, now.Add(w.backoff.Hinted(result.Wait))
		if w.items[0].Cancel && !w.sentCancel {
			w.resume = time.Time{} // the answer is to a copy from before the request
		}
		return nil, nil
	}
	it := w.items[0]
	w.items[0], w.items = nil, w.items[1:]
	w.sent, w.answered, w.count, w.sentCancel = w.sent-1, it.Stamp, w.count+1, false
	if w.why, w.backoff = nil, (wait.Backoff{}); w.limit > 0 {
		w.limit = max(w.limit+1, reopenTo)
	}
	return it, nil
}

// cancel marks an operation. If that is the oldest, its wait ends. If it is in
// flight behind others, which may be slow, only a new connection can call it back.
func (w *window) cancel(stamp uint64) {
	if i, found := search(w.items, stamp); found {
		it := w.items[i]
		if i == 0 {
			w.resume = time.Time{}
		} else if i < w.sent && !it.Cancel {
			w.recall = true
		}
		it.Cancel = true
	}
}

func search(items []*item, stamp uint64) (int, bool) {
	return slices.BinarySearchFunc(items, stamp, func(it *item, stamp uint64) int { return cmp.Compare(it.Stamp, stamp) })
}
