package sender

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A commit costs far more than an operation. Callers that enqueue again as soon as
// they have their answers can fall into groups that each pay for commits of their
// own, on both sides, for as long as they keep calling. The two waits in this file
// keep them together. Nothing depends on either but speed, and docs/performance.md
// has what they gain.

const (
	// Above this many callers, groups that overlap make better use of the cores.
	maxCallersAwaited = 256
	// This many operations are worth a commit of the receiver's to themselves.
	enoughToSend = 128
	// maxHoldBack bounds the wait for a commit that turns out to be slow.
	maxHoldBack = 100 * time.Millisecond
)

type pacer struct {
	appHasDatabase bool // so the next commit may wait for the app, for any time
	lastWoken      atomic.Pointer[wokenCallers]
}

// wokenCallers are those to which one read has brought answers.
type wokenCallers struct {
	notRunning sync.WaitGroup
	count      int
}

// whileWaking runs the code that hands out one read's answers.
func (p *pacer) whileWaking(wake func(*wokenCallers) error) error {
	woken := new(wokenCallers)
	woken.notRunning.Add(1)
	defer woken.notRunning.Done()
	p.lastWoken.Store(woken)
	return wake(woken)
}

// add counts a caller that is being woken. It must call running on the result.
func (w *wokenCallers) add() *wokenCallers {
	if w.count == maxCallersAwaited {
		return nil
	}
	w.count++
	w.notRunning.Add(1)
	return w
}

func (w *wokenCallers) running() {
	if w != nil {
		w.notRunning.Done()
	}
}

// waitForCallers is the first wait. A transaction lets the callers that have just got
// their answers run, so that it takes all their next operations and not only the first.
// They are ready to run, so it never waits for the clock, a peer or the disk.
func (p *pacer) waitForCallers() {
	if woken := p.lastWoken.Load(); woken != nil {
		woken.notRunning.Wait()
	}
}

// waitForMoreToSend is the second. A few operations wait for a commit that is under
// way, and travel with its operations, so that two groups become one.
func (o *outbox) waitForMoreToSend(ctx context.Context) {
	if ready := o.tracker.readyCount(); ready == 0 || ready >= enoughToSend || o.pacer.appHasDatabase {
		return
	}
	o.pacer.waitForCallers()
	commit := o.store.NextCommit()
	if commit == nil {
		return
	}
	select {
	case <-commit:
	case <-time.After(maxHoldBack):
	case <-ctx.Done():
	}
}
