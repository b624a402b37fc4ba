package callback

import (
	"log/slog"
	"sync"
)

// A Queue runs functions in order on a goroutine of its own, with no lock held.
// The goroutine exists only while there is work.
type Queue struct {
	Log *slog.Logger

	mu      sync.Mutex
	waiting []func()
	idle    chan struct{} // non-nil while the goroutine runs; closed when it ends
}

// Post adds functions to the queue. It never blocks.
func (q *Queue) Post(fns ...func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, fns...)
	if q.idle == nil && len(fns) > 0 {
		q.idle = make(chan struct{})
		go q.run()
	}
}

func (q *Queue) run() {
	for {
		q.mu.Lock()
		fns := q.waiting
		q.waiting = nil
		if len(fns) == 0 {
			close(q.idle)
			q.idle = nil
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		for len(fns) > 0 {
			if panicked := Run(func() { callEach(&fns) }); panicked != nil {
				q.Log.Error("a callback did not return", "error", panicked, "stack", panicked.Stack)
			}
		}
	}
}

// callEach takes each function off the list before it calls it, so that the
// rest can be called if one does not return.
func callEach(fns *[]func()) {
	for len(*fns) > 0 {
		fn := (*fns)[0]
		*fns = (*fns)[1:]
		fn()
	}
}

// Drain waits until the queue is empty, unless a callback calls it.
func (q *Queue) Drain() {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle != nil && !Within(callEach) {
		<-idle
	}
}
