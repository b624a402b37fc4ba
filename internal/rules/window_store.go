package rules

import (
	"maps"
	"slices"
	"time"
)

const (
	// Answers that no commit has taken along by then get one of their own. With the
	// commit's own time, that is within the protocol's 50 ms (S10).
	storeWithin = 30 * time.Millisecond
	// StoreAtCount is the number of answers that get a commit at once.
	StoreAtCount = 4096
)

// unstored is what the window knows and the outbox has yet to store.
type unstored struct {
	since       time.Time   // when the wait of the oldest such thing began; zero if there is none
	arrivals    []time.Time // of the answers of the Answered operations
	answerBytes int         // in those
	urgent      bool        // some of them reach the app only when they are stored

	// told has the IDs, by stamp, of the refusals that Wait has returned. The next
	// commit does not hold them, or releases them if they are held.
	told map[uint64]string
}

func (u *unstored) startWaiting(now time.Time) {
	if u.since.IsZero() {
		u.since = now
	}
}

func answerSize(op *Operation) int { return len(op.Result.Body) + len(op.Result.Message) }

func (w *Window) noteAnswer(op *Operation, now time.Time) {
	w.unstored.arrivals = append(w.unstored.arrivals, now)
	w.unstored.answerBytes += answerSize(op)
	w.unstored.startWaiting(now)
}

// noteStored follows a commit that has settled operations, and dealt with refusals that Wait has returned.
func (w *Window) noteStored(settled []*Operation, told []uint64, now time.Time) {
	if len(settled) == 0 && len(told) == 0 {
		return
	}
	u := &w.unstored
	for _, op := range settled {
		u.answerBytes -= answerSize(op)
	}
	for _, stamp := range told {
		delete(u.told, stamp)
	}
	u.arrivals = u.arrivals[len(settled):]
	answersLeft := len(u.arrivals) > 0
	u.urgent = u.urgent && answersLeft
	switch {
	case answersLeft:
		u.since = u.arrivals[0]
	case len(u.told) > 0:
		u.since = now
	default:
		u.since = time.Time{}
	}
}

// Answered returns the operations in that place, oldest first. They no longer change.
func (w *Window) Answered() []*Operation { return slices.Clone(w.ops[:w.answered]) }

// Tell notes that Wait has returned a refusal, which therefore need not be held.
func (w *Window) Tell(stamp uint64, id string, now time.Time) {
	w.unstored.told[stamp] = id
	w.unstored.startWaiting(now)
}

// Told returns what [Window.Tell] has noted and no commit has dealt with: IDs by stamp.
func (w *Window) Told() map[uint64]string {
	if len(w.unstored.told) == 0 {
		return nil
	}
	return maps.Clone(w.unstored.told)
}

// RefusedCount returns the number of refusals of which the app has not been told.
// Those that are on their way to an OnResult do not count.
func (w *Window) RefusedCount(hasOnResult bool) int {
	count := int(w.stored.Refused) - len(w.unstored.told)
	if hasOnResult {
		return count
	}
	for _, op := range w.ops[:w.answered] {
		if op.Refused() {
			count++
		}
	}
	return max(count, 0) // one that was dismissed may still be in told
}

// StoreAtOnce ends the wait for a commit that would take the answers along.
func (w *Window) StoreAtOnce() { w.unstored.urgent = true }

// StoreAt returns when the answers are due a commit of their own, or the zero time
// if there is nothing to store.
func (w *Window) StoreAt() time.Time {
	u := &w.unstored
	many := w.answered >= StoreAtCount || u.answerBytes >= WindowBytes/2
	if u.since.IsZero() || u.urgent || many || w.answersKeepBacklogOut() {
		return u.since
	}
	return u.since.Add(storeWithin)
}

// answersKeepBacklogOut reports whether the window is too full to load more, and at
// least half of what it holds is Answered.
func (w *Window) answersKeepBacklogOut() bool {
	mostlyAnswered := w.answered > 0 && w.answered >= len(w.pending())
	return mostlyAnswered && w.Room() < LoadBytes && w.anyNotLoaded()
}

// TooManyAnswers reports whether no more should be read until some are stored.
func (w *Window) TooManyAnswers() bool { return w.unstored.answerBytes >= WindowBytes }
