package store

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A commit costs far more than an operation. Callers that enqueue again as soon
// as they have their answers come back over some microseconds, and a commit that
// left with the first would split them into groups that each pay for their own,
// for as long as they keep calling. So a transaction waits for goroutines that
// are known to be ready to run; never for the clock, a peer or the disk.
const (
	// Above this many jobs, groups that overlap make better use of the cores.
	gatherUpTo = 256
	// The longest that the last goroutine to wake is given to bring its job.
	lastCall = 30 * time.Microsecond
)

// A queue holds the jobs that wait for the committer.
type queue struct {
	mu      sync.Mutex
	arrived sync.Cond
	waiting []*job
	closed  bool
	ended   chan struct{}

	asleep atomic.Int32 // goroutines that have been woken and have not run yet
	woken  atomic.Int32 // all that have been woken since the last transaction was filled

	// The committer's own.
	inHand                []*job
	next                  int
	postponing, postponed func()
}

func (q *queue) start(s *Store) {
	q.arrived.L, q.ended = &q.mu, make(chan struct{})
	go s.commitAll()
}

func (q *queue) add(j *job) bool {
	q.mu.Lock()
	open := q.open()
	if open {
		q.waiting = append(q.waiting, j)
	}
	q.mu.Unlock()
	q.arrived.Signal()
	return open
}

func (q *queue) open() bool { return !q.closed }

func (q *queue) expecting() bool { return q.asleep.Load() > 0 }

// peek returns the next job and leaves it in the queue. It returns nil if
// there is none, after waiting for one as long as worthWaiting holds.
func (q *queue) peek(worthWaiting func() bool) *job {
	if q.next == len(q.inHand) {
		clear(q.inHand)
		q.mu.Lock()
		for len(q.waiting) == 0 && worthWaiting != nil && worthWaiting() {
			q.arrived.Wait()
		}
		q.inHand, q.waiting, q.next = q.waiting, q.inHand[:0], 0
		q.mu.Unlock()
	}
	if q.next == len(q.inHand) {
		return nil
	}
	return q.inHand[q.next]
}

// gather is peek for a transaction that has some jobs.
func (q *queue) gather(have int) *job {
	if have >= gatherUpTo {
		return q.peek(nil)
	}
	j := q.peek(q.expecting)
	if j == nil && have < int(q.woken.Load()) {
		for began := time.Now(); j == nil && time.Since(began) < lastCall; j = q.peek(nil) {
			runtime.Gosched()
		}
	}
	return j
}

// take removes the job that peek returned, and reports whether its caller still wants it.
func (q *queue) take() bool {
	q.next++
	return q.inHand[q.next-1].taken.CompareAndSwap(false, true)
}

// close takes no more jobs. The committer closes ended when it has done those that wait.
func (q *queue) close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.arrived.Signal()
}

// Waking notes that a goroutine which may bring a job is being woken. It must
// call [Store.Awake] as soon as it runs.
func (s *Store) Waking() {
	s.queue.woken.Add(1)
	s.queue.asleep.Add(1)
}

// Awake follows [Store.Waking].
func (s *Store) Awake() {
	if q := &s.queue; q.asleep.Add(-1) == 0 {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.arrived.Signal()
	}
}

// Rousing notes that more calls of [Store.Waking] may follow, until the next [Store.Awake].
func (s *Store) Rousing() { s.queue.asleep.Add(1) }

// Postpone is for a function given to [Tx.Finally]. If another transaction is
// about to begin, it has fn run after that one and returns true. It never does so
// twice in a row, nor on an app's database, which the app may hold for any time.
func (s *Store) Postpone(fn func()) bool {
	q := &s.queue
	if s.DB != nil || q.postponed != nil || q.peek(nil) == nil && !q.expecting() {
		return false
	}
	q.postponing = fn
	return true
}

// runPostponed follows each transaction.
func (q *queue) runPostponed() {
	if q.postponed != nil {
		q.postponed()
	}
	if q.postponed, q.postponing = q.postponing, nil; q.postponed != nil && q.peek(q.expecting) == nil {
		q.runPostponed()
	}
}
