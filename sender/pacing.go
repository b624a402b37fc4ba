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
	// maxSendDelay bounds the wait for a commit that turns out to be slow.
	maxSendDelay = 100 * time.Millisecond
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

// beginWaking comes before one read's answers are handed out, and [wokenCallers.endWaking] after.
func (p *pacer) beginWaking() *wokenCallers {
	woken := new(wokenCallers)
	woken.notRunning.Add(1)
	p.lastWoken.Store(woken)
	return woken
}

func (w *wokenCallers) endWaking() { w.notRunning.Done() }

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

// waitForCallers lets the callers that have just got their answers run, so that the
// transaction which is beginning takes all their next operations and not only the first.
// They are ready to run, so it never waits for the clock, a peer or the disk.
func (p *pacer) waitForCallers() {
	if woken := p.lastWoken.Load(); woken != nil {
		woken.notRunning.Wait()
	}
}

// waitForMoreToSend delays a few operations until the commit that is under way has ended.
// They then travel with its operations, so that two groups of callers become one.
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
	case <-time.After(maxSendDelay):
	case <-ctx.Done():
	}
}
