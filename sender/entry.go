package sender

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/outcome"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// pageBytes is how much of the outbox a listing holds in memory at once.
const pageBytes = 1 << 20

// An Entry is an operation as the outbox knows it.
type Entry struct {
	ID   handoff.ID
	Kind string
	// Err is nil if the operation was accepted, and [handoff.ErrPending] while it
	// has no final answer. Otherwise it is the error that [Op.Wait] returns.
	Err error
	// Version is the version of the operation's resource: the new one if it was
	// accepted, and the current one if its precondition failed.
	Version uint64
	// Replayed says that the receiver gave the answer from its store, because it
	// had seen the operation before.
	Replayed bool
	// Cancelled says that a pending operation has a request to cancel it.
	Cancelled bool

	// Payload is CBOR. It is kept while the operation is pending, or is refused
	// and the app has not been told. OnResult always gets it, so it is also
	// kept while that is due. Otherwise it is nil.
	Payload []byte
	// Result is CBOR, if the operation was accepted.
	Result []byte
}

// DecodePayload decodes the payload into the value that v points to.
func (e Entry) DecodePayload(v any) error {
	if e.Payload == nil {
		return fmt.Errorf("the payload of operation %q is no longer kept", e.ID)
	}
	return wire.Unmarshal(e.Payload, v)
}

// DecodeResult decodes the result into the value that v points to, or returns Err.
func (e Entry) DecodeResult(v any) error {
	if e.Err != nil {
		return e.Err
	}
	return outcome.Decode(string(e.ID), e.Result, v)
}

// entryOf copies what the sender may still send or store.
func entryOf(it *item) Entry {
	e := Entry{ID: handoff.ID(it.ID), Kind: it.Kind}
	if len(it.Payload) > 0 {
		e.Payload = slices.Clone(it.Payload)
	}
	if r := it.result; r != nil {
		e.Err, e.Version, e.Replayed, e.Result = outcome.Err(r), outcome.Version(r), r.Replayed, slices.Clone(r.Body)
	} else {
		e.Err, e.Cancelled = handoff.ErrPending, it.Cancel
	}
	return e
}

// Get returns the operation with that ID, or [handoff.ErrNotFound]. A finished
// one is there for the retention period.
func (s *Sender) Get(id handoff.ID) (entry Entry, err error) {
	unstored := s.answersNotStored()
	err = s.store.View(context.Background(), func(tx *store.Tx) error {
		row, err := find(tx, id)
		if err != nil {
			return err
		}
		it := &item{Op: wire.Op{ID: string(id), Kind: row.kind}, result: row.result}
		if i, found := search(unstored, row.stamp); found {
			it = unstored[i]
		} else if row.result == nil {
			readQueue(tx, row.stamp-1, row.stamp, func(pending *item) bool { it = pending; return false })
		} else if row.held {
			it = readItem(row.stamp, tx.Rows(heldTable).Get(stampKey(row.stamp)))
			it.result = row.result
		}
		entry = entryOf(it)
		return nil
	})
	return entry, err
}

func find(tx *store.Tx, id handoff.ID) (indexRow, error) {
	row, found := getIndex(tx, string(id))
	if !found {
		return row, fmt.Errorf("operation %q: %w", id, handoff.ErrNotFound)
	}
	return row, nil
}

// Pending yields the operations that have no final answer, oldest first. After
// an error it stops.
func (s *Sender) Pending() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		s.mu.Lock()
		after, upTo := s.window.answered, s.stored.last
		s.mu.Unlock()
		pages(yield, func() (entries []Entry, more bool, err error) {
			items, err := s.readSome(after, upTo, pageBytes)
			for _, it := range items {
				entries, after = append(entries, entryOf(it)), it.Stamp
			}
			return entries, len(items) > 0, err
		})
	}
}

// Refused yields the operations that were not accepted and of which the app has
// not been told, oldest first, with their payloads. They stay until [Op.Wait] or
// [Config.OnResult] has given their answers, or until [Sender.Dismiss].
func (s *Sender) Refused() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		s.mu.Lock()
		unstored, told := s.unstored, map[string]bool{}
		for id := range maps.Values(s.told) {
			told[id] = true
		}
		s.mu.Unlock()
		var after uint64
		pages(yield, func() (entries []Entry, more bool, err error) {
			err = s.store.View(context.Background(), func(tx *store.Tx) error {
				entries, after = readHeld(tx, after, recordAt)
				return nil
			})
			if more = len(entries) > 0; !more && s.config.OnResult == nil {
				for _, it := range unstored {
					if it.Stamp > after && it.result.Status != wire.Accepted {
						entries = append(entries, entryOf(it))
					}
				}
			}
			return slices.DeleteFunc(entries, func(e Entry) bool { return e.Err == nil || told[string(e.ID)] }), more, err
		})
	}
}

// pages yields entries with no transaction open, so that the loop may use the sender.
func pages(yield func(Entry, error) bool, next func() (entries []Entry, more bool, err error)) {
	for {
		entries, more, err := next()
		if err != nil {
			yield(Entry{}, err)
			return
		}
		for _, entry := range entries {
			if !yield(entry, nil) {
				return
			}
		}
		if !more {
			return
		}
	}
}

// readHeld returns up to limit held operations with stamps above after, and the last stamp read.
func readHeld(tx *store.Tx, after uint64, limit int) (entries []Entry, last uint64) {
	size := 0
	tx.Rows(heldTable).Scan(stampKey(after+1), func(key, fields []byte) bool {
		it := readItem(binary.BigEndian.Uint64(key), fields)
		row, _ := getIndex(tx, it.ID)
		if it.result = row.result; !row.held {
			store.Damage("the held operation %q has no answer", it.ID)
		}
		entries, after, size = append(entries, entryOf(it)), it.Stamp, size+it.cost()+len(it.result.Body)
		return len(entries) < limit && size < pageBytes
	})
	return entries, after
}

// Dismiss takes a finished operation off the list that [Sender.Refused] gives,
// and lets go of its payload. For a pending one it returns [handoff.ErrPending].
func (s *Sender) Dismiss(ctx context.Context, id handoff.ID) error {
	if err := s.record(ctx); err != nil {
		return err
	}
	return s.update(ctx, func(o *outbox) error {
		row, err := find(o.tx, id)
		if err == nil && row.result == nil {
			err = fmt.Errorf("operation %q cannot be dismissed, only cancelled: %w", id, handoff.ErrPending)
		}
		if err == nil {
			o.release(string(id))
		}
		return err
	})
}

// Cancel records a request that an operation should not run, and returns. The
// operation's answer says whether that came in time: it is a rejection with
// [handoff.CodeCancelled] if so. For a finished operation Cancel does nothing.
//
// It is too late once an external handler may have had its effect. After an error
// the request may or may not be recorded, and repeating it is safe.
func (s *Sender) Cancel(ctx context.Context, id handoff.ID) error {
	var row indexRow
	err := s.update(ctx, func(o *outbox) (err error) {
		if row, err = find(o.tx, id); err == nil && row.result == nil {
			o.tx.Rows(cancelTable).Put(stampKey(row.stamp), nil)
		}
		return err
	})
	if errors.Is(err, store.ErrUncertain) && s.store.Err() == nil {
		// If the commit does land, the request must reach the copies that are on their way.
		go func() {
			s.warn(context.Background(), "cannot finish cancelling an operation", s.Cancel(context.Background(), id))
		}()
		return fmt.Errorf("cancelling operation %q: %w", id, &handoff.UncertainError{Err: err})
	}
	if err != nil || row.result != nil {
		return err
	}
	s.loading.Lock()
	s.mu.Lock()
	s.window.cancel(row.stamp)
	s.mu.Unlock()
	s.loading.Unlock()
	s.toSend.Raise()
	if err := s.cancelInDrops(ctx, string(id), row.stamp); err != nil {
		return fmt.Errorf("operation %q may still run from a drop file; cancel it again: %w", id, err)
	}
	return nil
}
