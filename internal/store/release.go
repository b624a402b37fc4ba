package store

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/internal/wait"
)

// This file gives memory back after a busy period. An idle Go process would keep its
// garbage for minutes, and the pages of a mapped file for good.

const (
	// A busy period begins with this much work.
	busyBytes = 2 << 20
	// It is over after a quietPeriod with less than quietBytes of work.
	quietPeriod = time.Second
	quietBytes  = 64 << 10
)

// uncollected is the work of all stores' busy periods since one last collected the heap.
var uncollected atomic.Int64

// NoteWork counts bytes that have passed through memory. The store counts those that it writes.
func (s *Store[T, B]) NoteWork(bytes int) {
	if s.work.Add(int64(bytes)) >= busyBytes {
		s.becameBusy.Raise()
	}
}

func (s *Store[T, B]) releaseWhenQuiet(ctx context.Context) {
	for s.becameBusy.Wait(ctx) {
		if s.work.Load() < busyBytes {
			continue // the signal is from the period before
		}
		if !s.awaitQuiet(ctx) {
			return
		}
		s.db.ReleaseMemory()
		collectAfter(s.work.Swap(0))
	}
}

// awaitQuiet reports false if ctx ends first.
func (s *Store[T, B]) awaitQuiet(ctx context.Context) bool {
	for before := s.work.Load(); wait.Sleep(ctx, quietPeriod); before = s.work.Load() {
		if s.work.Load()-before < quietBytes {
			return true
		}
	}
	return false
}

// collectAfter returns the heap's garbage to the system. A collection costs in
// proportion to the app's whole heap, so it waits until the work is a fair part of that.
func collectAfter(work int64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	if uint64(uncollected.Add(work)) < live[0].Value.Uint64()/8 {
		return
	}
	uncollected.Store(0)
	runtime.GC() // a sync.Pool keeps its contents through one collection
	debug.FreeOSMemory()
}
