package store

import (
	"slices"
	"time"
)

// This file says which job runs next. Only the committer calls it.

const (
	// A job may pass the oldest if that one's turn is likely to be this many times as long.
	passIfShorterBy = 4
	// Jobs that pass may be this far ahead of the others in time at the lock. So they
	// get at most half of it, and the oldest job always moves up.
	passingLead = maxTxTime / 2
)

// choose puts the job that runs next at the front, where it stays until it is taken. That
// is the oldest, unless one is likely to be much shorter. The queue's lock must be held.
func (q *queue[B]) choose() *job[B] {
	oldest := q.waiting[0]
	mayPass := !q.chosen && q.lead < passingLead && oldest.likelyTurn() > 0
	q.chosen = true
	if !mayPass {
		return oldest
	}
	index := 0
	for i, j := range q.waiting {
		if j.likelyTurn() < q.waiting[index].likelyTurn() {
			index = i
		}
	}
	shortest := q.waiting[index]
	if shortest.likelyTurn()*passIfShorterBy > oldest.likelyTurn() {
		return oldest
	}
	shortest.passed = true
	copy(q.waiting[1:], q.waiting[:index])
	q.waiting[0] = shortest
	return shortest
}

// likelyTurn is 0 if nothing is known, so such jobs keep their order among themselves.
func (j *job[B]) likelyTurn() time.Duration {
	if j.history == nil {
		return 0
	}
	return j.history.usual
}

// A history is a contender's latest turns.
type history struct {
	turns [4]time.Duration // the newest first
	usual time.Duration
}

// add takes the second longest turn for the usual one. The longest may be chance, as when
// the system ran another thread, and a busy contender's short jobs often alternate with long ones.
func (h *history) add(turn time.Duration) {
	if h.usual == 0 {
		h.turns[0] = turn // so the first counts twice
	}
	copy(h.turns[1:], h.turns[:])
	h.turns[0] = turn
	sorted := h.turns
	slices.Sort(sorted[:])
	h.usual = sorted[len(sorted)-2]
}

// charge follows a job. A turn counts for at most a full transaction, so that slow
// handlers take turns as equals.
func (q *queue[B]) charge(j *job[B], took time.Duration) {
	turn := min(took, maxTxTime)
	if j.passed {
		q.lead += turn
	} else {
		q.lead = max(q.lead-turn, 0)
	}
	if j.history != nil {
		j.history.add(turn)
	}
}
