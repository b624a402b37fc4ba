// Package peer has the batching that a careful author would add to any of the
// alternatives to Handoff.
package peer

import (
	"sync"

	"github.com/localhandoff/handoff/bench/internal/worker"
)

// MaxBatch is the most operations in one transaction or pipeline.
const MaxBatch = 1000

// An Op is an operation on its way through a peer.
type Op struct {
	ID, Payload []byte
	Result      uint64
}

// NewOp gives the operation a new ID if id is nil.
func NewOp(id, payload []byte) *Op {
	if id == nil {
		id = worker.NewID()
	}
	return &Op{ID: id, Payload: payload}
}

// Group returns a function that waits until commit has been given its
// operation. There is no timer: a batch is what came during the previous commit.
func Group(commit func([]*Op)) func(*Op) {
	type ticket struct {
		op   *Op
		done chan struct{}
	}
	line := make(chan ticket, 2*MaxBatch)
	go func() {
		var ops []*Op
		var waiting []chan struct{}
		for t := range line {
			ops, waiting = append(ops, t.op), append(waiting, t.done)
			if len(line) > 0 && len(ops) < MaxBatch {
				continue
			}
			commit(ops)
			for _, done := range waiting {
				close(done)
			}
			ops, waiting = ops[:0], waiting[:0]
		}
	}()
	return func(op *Op) {
		done := make(chan struct{})
		line <- ticket{op, done}
		<-done
	}
}

// Later holds the marks of finished operations until a commit that is due
// anyway. Losing one only causes a repeat.
type Later[T any] struct {
	mu    sync.Mutex
	marks []T
}

// Add keeps marks for the next Take.
func (l *Later[T]) Add(marks ...T) {
	l.mu.Lock()
	l.marks = append(l.marks, marks...)
	l.mu.Unlock()
}

// Take removes and returns all the marks.
func (l *Later[T]) Take() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	marks := l.marks
	l.marks = nil
	return marks
}
