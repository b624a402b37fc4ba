package receiver

import (
	"context"
	"sync"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/wait"
)

// An outboxKey names an outbox's marks in the store.
type outboxKey struct {
	from string
	id   rules.OutboxID
}

// lateSettles are what senders have settled, and no stream is about to store. One
// goroutine stores them all, so that no connection waits for the write lock to begin or end (P1).
type lateSettles struct {
	mu      sync.Mutex
	upTo    map[outboxKey]uint64
	arrived wait.Signal
}

func (l *lateSettles) add(outbox outboxKey, upTo uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.upTo == nil {
		l.upTo = map[outboxKey]uint64{}
	}
	l.upTo[outbox] = max(l.upTo[outbox], upTo)
	l.arrived.Raise()
}

func (l *lateSettles) takeAll() map[outboxKey]uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := l.upTo
	l.upTo = nil
	return all
}

// settleLater hands over what the sender has settled, if the store lacks that.
func (s *stream) settleLater() {
	if s.reportedSettled > s.marks.Settled {
		s.inbox.lateSettles.add(outboxKey{s.from, s.outbox}, s.reportedSettled)
	}
}

// keepStoringSettles runs until the receiver shuts down.
func (in *inbox) keepStoringSettles() {
	for in.lateSettles.arrived.Wait(in.life) {
		in.storeSettles()
	}
}

// storeSettles does not try again after a failure, since each sender's next hello says the same.
func (in *inbox) storeSettles() {
	all := in.lateSettles.takeAll()
	if len(all) == 0 {
		return
	}
	err := in.store.Write(context.Background(), func(b *batch) error {
		for outbox, upTo := range all {
			marks := b.Tx.Marks(outbox.from, outbox.id)
			if upTo > marks.Settled {
				marks.Settle(upTo)
				b.Tx.PutMarks(outbox.from, outbox.id, marks)
			}
		}
		return nil
	})
	if err != nil && in.store.Err() == nil {
		in.log.Warn("cannot store what senders have settled", "error", err)
	}
}
