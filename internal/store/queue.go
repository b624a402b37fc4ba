package store

import (
	"sync"
	"time"
)

// A queue holds the jobs that wait for the committer, in the order in which they came.
type queue[B any] struct {
	mu      sync.Mutex
	arrived sync.Cond
	waiting []*job[B]
	closed  bool

	// For turns.go:
	chosen bool          // the first job that waits is the next to run
	lead   time.Duration // how much more time at the lock the jobs that passed have had than the others

	writing    bool          // the committer has a transaction in hand
	syncing    bool          // that transaction's jobs have run, and readers may see their writes before the sync ends
	nextCommit chan struct{} // made when someone asks for it
}

// add reports false if the queue is closed.
func (q *queue[B]) add(j *job[B]) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	q.waiting = append(q.waiting, j)
	q.arrived.Signal()
	return true
}

// close takes no more jobs. Those that are waiting stay.
func (q *queue[B]) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.arrived.Signal()
}

// beginWriting waits for a job, and reports whether that must run alone. It reports
// false for open once the queue is closed and empty.
func (q *queue[B]) beginWriting() (alone, open bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) == 0 {
		if q.closed {
			return false, false
		}
		q.arrived.Wait()
	}
	q.writing = true
	return q.choose().alone, true
}

// take removes the next job that its caller still wants. It returns nil if there is
// none, or if that differs in whether it runs alone.
func (q *queue[B]) take(alone bool) *job[B] {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) > 0 && q.choose().alone == alone {
		j := q.waiting[0]
		q.chosen = false
		q.waiting[0] = nil
		q.waiting = q.waiting[1:]
		if j.taken.CompareAndSwap(false, true) {
			return j
		}
	}
	return nil
}

func (q *queue[B]) beginSyncing() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.syncing = true
}

// endWriting returns the channel that has been given out for this transaction, or nil.
func (q *queue[B]) endWriting() (awaited chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	awaited = q.nextCommit
	q.nextCommit = nil
	q.writing = false
	q.syncing = false
	return awaited
}

// syncInHand is like [Store.NextCommit], but nil unless that commit is being synced.
func (q *queue[B]) syncInHand() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.syncing {
		return nil
	}
	return q.commitSignal()
}

// commitSignal returns the channel for the transaction in hand, or else the next. The lock must be held.
func (q *queue[B]) commitSignal() <-chan struct{} {
	if q.nextCommit == nil {
		q.nextCommit = make(chan struct{})
	}
	return q.nextCommit
}

// NextCommit returns nil unless a transaction is under way or about to begin. The
// channel is closed once that has failed, or its batch has been applied.
func (s *Store[T, B]) NextCommit() <-chan struct{} {
	q := &s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.writing && len(q.waiting) == 0 {
		return nil
	}
	return q.commitSignal()
}
