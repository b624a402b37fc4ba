package sender

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

const (
	// Answers that no commit has taken along by then get one of their own. With
	// the commit's own time, that is within the protocol's 50 ms.
	recordWithin = 30 * time.Millisecond
	// So do this many, or any that keep a backlog out of the window.
	recordAt = 4096
)

// keepRecords stores answers that no enqueue's commit has taken along, and
// offers the app what it has yet to be told.
func (s *Sender) keepRecords(ctx context.Context) {
	var backoff wait.Backoff
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-s.toRecord:
		case <-ctx.Done():
			return
		case <-s.store.Stopped():
			s.end(s.store.Err())
			s.stop()
			return
		}
		if left := s.untilRecordIsDue(); left > 0 {
			timer.Reset(left)
			continue
		}
		err := s.record(ctx)
		if s.warn(ctx, "cannot store answers", err); err != nil {
			wait.Sleep(ctx, backoff.Next())
			timer.Reset(0)
			continue
		}
		backoff = wait.Backoff{}
		if again := s.offers.retryIn(); again > 0 {
			timer.Reset(again)
		}
		s.tidyAfterBacklog()
	}
}

// tidyAfterBacklog has the store look at its free space, once much has drained and nothing is left.
func (s *Sender) tidyAfterBacklog() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drained >= windowBytes && s.pending() == 0 {
		s.drained = 0
		s.store.Tidy()
	}
}

func (s *Sender) untilRecordIsDue() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	left := recordWithin - time.Since(s.oldest)
	s.timed = !s.oldest.IsZero() && !s.pressing() && left > 0
	if !s.timed {
		return 0
	}
	return left
}

func (s *Sender) pressing() bool {
	w := &s.window
	return s.urgent || s.answerBytes >= windowBytes/2 || len(s.unstored) >= recordAt || len(s.unstored) > 0 && w.room() < loadBytes && w.loaded < s.stored.last && len(s.unstored) >= len(w.items)
}

// recordSoon notes that there may be something to store.
func (s *Sender) recordSoon(now time.Time) {
	if s.oldest.IsZero() && len(s.unstored)+len(s.told) > 0 {
		s.oldest = now
		if !s.timed {
			s.toRecord.Raise()
		}
	}
	if s.pressing() {
		s.toRecord.Raise()
	}
}

// record stores all answers that have been taken, and offers them to the app.
func (s *Sender) record(ctx context.Context) error {
	if err := store.Usable(ctx); err != nil {
		return err
	}
	select {
	case s.recording <- struct{}{}:
		defer func() { <-s.recording }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.offerHeld(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	waiting := !s.oldest.IsZero()
	s.mu.Unlock()
	if !waiting {
		return s.store.Err()
	}
	if offered, err := s.offerAnswers(ctx); offered || err != nil {
		return err
	}
	return s.update(ctx, func(o *outbox) error {
		o.withAnswer = true
		return nil
	})
}

// answersNotStored returns a snapshot that does not change.
func (s *Sender) answersNotStored() []*item {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unstored
}

// recordAnswers writes the answers that are waiting. Unless they are consumed in
// this transaction, it holds those of which the app has yet to be told.
func (o *outbox) recordAnswers(consumed bool) {
	s := o.sender
	s.mu.Lock()
	items := s.unstored
	var told map[uint64]string
	if len(s.told) > 0 {
		told = maps.Clone(s.told)
	}
	s.mu.Unlock()
	o.recorded, o.released = items, slices.Collect(maps.Keys(told))
	for stamp, id := range told {
		if stamp <= o.settled {
			o.release(id)
		}
	}
	if len(items) == 0 {
		return
	}
	for _, it := range items {
		refused := it.result.Status != wire.Accepted
		row := indexRow{stamp: it.Stamp, fingerprint: it.fingerprint, kind: it.Kind, result: it.result, age: o.tx.Age()}
		if row.held = !consumed && (o.watched || refused) && told[it.Stamp] == ""; row.held {
			o.tx.Rows(heldTable).Put(stampKey(it.Stamp), it.appendFields(o.tx.Buffer(it.rowSize())))
			if refused {
				o.refused++
			} else if s.config.OnResult == nil {
				o.unseen.count++
				o.unseen.bytes += uint64(len(it.Payload))
			}
		}
		row.put(o.tx, it.ID)
		o.settled, o.finished, o.bytes = it.Stamp, o.finished+1, o.bytes-uint64(len(it.Payload))
	}
	if o.settled == o.last {
		o.bytes = 0 // the size of a damaged entry is not known
	}
	o.trim(queueTable)
	o.trim(cancelTable)
}

// release lets go of a finished operation's payload, if that is held.
func (o *outbox) release(id string) {
	row, _ := getIndex(o.tx, id)
	if !row.held {
		return
	}
	if row.held = false; row.result.Status != wire.Accepted {
		o.refused--
	}
	row.put(o.tx, id)
	o.tx.Rows(heldTable).Delete(stampKey(row.stamp))
}

// forget takes out of memory what has been stored.
func (s *Sender) forget(recorded []*item, released []uint64) {
	if len(recorded)+len(released) == 0 {
		return
	}
	for _, it := range recorded {
		s.window.bytes -= it.cost()
		s.answerBytes -= len(it.result.Body) + len(it.result.Message)
		s.drained += int64(it.cost())
	}
	for _, stamp := range released {
		delete(s.told, stamp)
	}
	s.unstored = append([]*item(nil), s.unstored[len(recorded):]...) // others hold snapshots of the old one
	s.oldest, s.urgent = time.Time{}, s.urgent && len(s.unstored) > 0
	s.recordSoon(time.Now())
	s.hasRoom.Raise()
}
