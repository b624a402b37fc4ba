// Package deaths finds the operation whose handler keeps killing the process.
//
// Each call of a handler is marked in a file, and the mark is cleared when the
// call ends. The marks that the next launch finds are those of the handlers that
// were running when the process died. Their operations become suspects.
package deaths

import (
	"cmp"
	"hash/fnv"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/rules"
)

const (
	// LongCall is how long an external handler runs before a death is more likely
	// the user's doing, as when they force the app to quit at a dialog.
	LongCall = 3 * time.Second

	// A death long into a call counts for a fifth of any other.
	longBlame = 1
	fullBlame = 5

	// Suspects that have shared this many deaths start turnGap apart, so that the
	// guilty one dies alone. The gap doubles with each further death, up to maxDoublings.
	takeTurnsAfter = 2
	turnGap        = 3 * time.Second
	maxDoublings   = 4

	// The other slots are kept for handlers that run.
	maxSuspects = slots / 2
)

// A Key names an operation.
type Key uint64

// KeyOf returns the key of the operation that the bytes identify.
func KeyOf(identity []byte) Key {
	hash := fnv.New64a()
	_, _ = hash.Write(identity) // never fails
	return Key(hash.Sum64())
}

// A Tally counts deaths for one receiver. It is safe for concurrent use.
type Tally struct {
	// DiedInHandler says that the last process died while a handler was running.
	DiedInHandler bool

	mu         sync.Mutex
	table      table
	suspects   map[Key]*entry
	turns      []*entry  // the suspects that must start apart, in their order
	turnsBegan time.Time // when the first of those asked to start
	free       []*entry  // one for each slot that is not in use
	starts     uint64
}

// Open reads what the last process left in the file at path. The Tally is
// usable even if there is an error, but then counts no further deaths.
func Open(path string) (*Tally, error) {
	t := &Tally{suspects: map[Key]*entry{}}
	file, err := files.Open(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return t, err
	}
	defer file.Close()
	entries, err := readTable(file)
	if err != nil {
		return t, err
	}
	t.DiedInHandler = chargeDeath(entries)
	t.table, err = writeTable(file, t.adopt(entries))
	return t, err
}

// chargeDeath counts a death against the entries that are marked as running, and
// reports whether there are any.
func chargeDeath(entries []*entry) bool {
	marked := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.state == idle })
	for _, e := range marked {
		switch {
		case len(marked) > 1:
			e.shared = min(e.shared+1, takeTurnsAfter+maxDoublings)
		case e.state == runningLong:
			e.blame += longBlame
		default:
			e.blame += fullBlame
		}
		e.state = idle
	}
	return len(marked) > 0
}

// adopt gives the latest suspects their slots, and returns them. The one that
// started last is the likeliest to be guilty, so it gets the first turn.
func (t *Tally) adopt(suspects []*entry) []*entry {
	slices.SortFunc(suspects, func(a, b *entry) int { return cmp.Compare(b.start, a.start) })
	suspects = suspects[:min(len(suspects), maxSuspects)]
	for slot, e := range suspects {
		e.slot = slot
		t.suspects[e.key] = e
		t.starts = max(t.starts, e.start)
		if e.shared >= takeTurnsAfter {
			t.turns = append(t.turns, e)
		}
	}
	for slot := slots - 1; slot >= len(suspects); slot-- {
		t.free = append(t.free, &entry{slot: slot})
	}
	return suspects
}

// Check reports whether the operation has killed the process too often to run
// again, or else how long it must wait for its turn.
func (t *Tally) Check(key Key, now time.Time) (atLimit bool, wait time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.suspects[key]
	if e == nil {
		return false, 0
	}
	if e.blame >= rules.DeathLimit*fullBlame {
		return true, 0
	}
	ahead := slices.Index(t.turns, e)
	if ahead < 0 {
		return false, 0
	}
	if t.turnsBegan.IsZero() {
		t.turnsBegan = now
	}
	gap := turnGap << (e.shared - takeTurnsAfter)
	return false, max(time.Duration(ahead)*gap-now.Sub(t.turnsBegan), 0)
}

// IsSuspect reports whether a death has been counted against the operation.
func (t *Tally) IsSuspect(key Key) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.suspects[key] != nil
}

// Forget clears a suspect, once its final answer is committed.
func (t *Tally) Forget(key Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.suspects[key]
	if e == nil {
		return
	}
	delete(t.suspects, key)
	t.turns = slices.DeleteFunc(t.turns, func(other *entry) bool { return other == e })
	e.blame, e.shared = 0, 0
	t.table.put(e)
}

// A Call is one call of the app's code, which is marked in the file.
type Call struct {
	tally *Tally
	entry *entry // nil if every slot was in use
	start uint64
}

// Enter marks a call for the operation, until [Call.Leave].
func (t *Tally) Enter(key Key) Call {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.suspects[key]
	if e == nil {
		last := len(t.free) - 1
		if last < 0 {
			return Call{tally: t}
		}
		e, t.free = t.free[last], t.free[:last]
	}
	t.starts++
	e.key, e.start, e.state = key, t.starts, running
	t.table.put(e)
	return Call{t, e, e.start}
}

// isMarked reports whether the call is still marked. The tally must be locked.
func (c Call) isMarked() bool {
	return c.entry != nil && c.entry.start == c.start && c.entry.state != idle
}

// Long notes that the call has lasted for [LongCall]. It does nothing after Leave.
func (c Call) Long() {
	c.tally.mu.Lock()
	defer c.tally.mu.Unlock()
	if c.isMarked() {
		c.entry.state = runningLong
		c.tally.table.put(c.entry)
	}
}

// Leave clears the mark.
func (c Call) Leave() {
	t, e := c.tally, c.entry
	t.mu.Lock()
	defer t.mu.Unlock()
	if !c.isMarked() {
		return
	}
	e.state = idle
	t.table.put(e)
	if !e.isSuspect() {
		t.free = append(t.free, e)
	}
}

// Close lets go of the file.
func (t *Tally) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	table := t.table
	t.table = nil
	return table.close()
}
