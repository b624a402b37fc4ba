// Package callback runs an app's callbacks so that they can neither hold up the
// library nor deadlock with it.
package callback

import (
	"iter"
	"log/slog"
	"reflect"
	"runtime"
	"runtime/debug"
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
		if q.waiting = nil; len(fns) == 0 {
			close(q.idle)
			q.idle = nil
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		for _, fn := range fns {
			q.call(fn)
		}
	}
}

func (q *Queue) call(fn func()) {
	defer func() {
		if p := recover(); p != nil {
			q.Log.Error("a callback panicked", "panic", p, "stack", string(debug.Stack()))
		}
	}()
	fn()
}

// Drain waits until the queue is empty, unless a callback calls it.
func (q *Queue) Drain() {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle != nil && !Within((*Queue).call) {
		<-idle
	}
}

// Within reports whether this goroutine is inside a call of the function fn.
// Close methods have no context, so this is how they avoid waiting for themselves.
func Within(fn any) bool {
	name := runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name()
	for caller := range Callers() {
		if caller == name {
			return true
		}
	}
	return false
}

// Callers yields the names of the functions on this goroutine's stack,
// innermost first.
func Callers() iter.Seq[string] {
	pcs := make([]uintptr, 512)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	return func(yield func(string) bool) {
		for {
			if frame, more := frames.Next(); !yield(frame.Function) || !more {
				return
			}
		}
	}
}
