package sender

import (
	"context"
	"sync"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

// A tracker owns the [rules.Window], which says where each operation is, along with the
// callers that wait and the connection's status. The sender's goroutines report events
// to it and ask it what to do, and it wakes those that an event concerns. It does no I/O.
//
// This file has the events. waiters.go has the calls that wait for answers, and
// status.go what the app is shown.
type tracker struct {
	to          string
	hasOnResult bool

	mu          sync.Mutex
	window      *rules.Window
	waiters     map[uint64][]*waiter // by stamp
	peer        peer
	callbackErr error
	ended       error // why no more answers will come
	freed       int   // bytes that have left the window since the store was last tidied

	settlerDueBy  time.Time // when the settler has work other than storing answers
	settlerWakeAt time.Time // when it will next look, unless it is woken

	wakeWriter  wait.Signal
	wakeReader  wait.Signal
	wakeSettler wait.Signal
	wakeClose   wait.Signal
	onChange    func() // must not block
}

// peer is what is known of the receiver.
type peer struct {
	connected bool
	err       error // why not; nil before the first attempt has ended
	kinds     []string
	retention time.Duration
}

func newTracker(stored rules.State, to string, hasOnResult bool) *tracker {
	return &tracker{
		to:          to,
		hasOnResult: hasOnResult,
		window:      rules.NewWindow(stored),
		waiters:     map[uint64][]*waiter{},
		wakeWriter:  wait.NewSignal(),
		wakeReader:  wait.NewSignal(),
		wakeSettler: wait.NewSignal(),
		wakeClose:   wait.NewSignal(),
		onChange:    func() {},
	}
}

// changed ends each event, with the lock held.
func (t *tracker) changed() {
	if due := t.settlerDue(); isSooner(due, t.settlerWakeAt) {
		t.settlerWakeAt = due
		t.wakeSettler.Raise()
	}
	t.wakeClose.Raise()
	t.onChange()
}

// isSooner takes the zero time for never.
func isSooner(a, b time.Time) bool { return !a.IsZero() && (b.IsZero() || a.Before(b)) }

func earliest(a, b time.Time) time.Time {
	if isSooner(a, b) {
		return a
	}
	return b
}

// Commits.

// stored returns the outbox's state, as far as that is known to be synced.
func (t *tracker) stored() rules.State {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.window.Stored()
}

// apply takes in a synced commit. It reports whether a backlog has just drained, so
// that the store may have much free space.
func (t *tracker) apply(changes *rules.Changes) (backlogIsGone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.changed()
	before := t.window.Stored()
	t.freed += t.window.Apply(changes, time.Now())
	after := t.window.Stored()

	if after.Last > before.Last || after.Settled > before.Settled || len(changes.Cancelled) > 0 {
		t.wakeWriter.Raise()
	}
	t.wakeReader.Raise()
	backlogIsGone = t.freed >= rules.WindowBytes && after.Settled == after.Last
	if backlogIsGone {
		t.freed = 0
	}
	return backlogIsGone
}

// confirm takes in a synced commit of the app's own.
func (t *tracker) confirm(state rules.State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.changed()
	t.window.Confirm(state)
	t.wakeWriter.Raise()
}

// Loading and sending.

func (t *tracker) notLoaded() (span rules.Span, room int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.window.NotLoadedSpan(), t.window.Room()
}

func (t *tracker) load(ops []*rules.Operation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.changed()
	t.window.Load(ops)
}

func (t *tracker) readyCount() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.window.ReadyCount()
}

func (t *tracker) plan(buffer []wire.Op) (rules.Plan, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.window.Plan(buffer, time.Now())
}

// pending returns the stamps of the operations that have no final answer.
func (t *tracker) pending() rules.Span {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.window.PendingSpan()
}

// waitForWork returns once an operation is pending, or ctx has ended. It is for the writer.
func (t *tracker) waitForWork(ctx context.Context) {
	for t.pending().IsEmpty() {
		if !t.wakeWriter.Wait(ctx) {
			return
		}
	}
	t.wakeWriter.Raise() // for the writer's next wait, which the work should end too
}

// locate returns an operation's place, and the operation if that is Answered.
func (t *tracker) locate(stamp uint64) (rules.Place, *rules.Operation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	place, op := t.window.Locate(stamp)
	if place != rules.Answered {
		return place, nil // it can still change, so it is not for use without the lock
	}
	return place, op
}

// The connection.

func (t *tracker) connected(welcome *wire.Welcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.changed()
	retention := time.Duration(min(welcome.Retention, 1<<33)) * time.Second
	t.peer = peer{connected: true, kinds: welcome.Kinds, retention: retention}
}

// disconnected reports whether the cause is a new one. A nil cause means that the
// next connection follows at once, so that the app need not hear of it.
func (t *tracker) disconnected(cause error) (isNews bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.changed()
	t.window.Disconnect()
	if cause == nil {
		return false
	}
	isNews = t.peer.err == nil || t.peer.err.Error() != cause.Error()
	t.peer.connected = false
	t.peer.err = cause
	return isNews
}

// take hands answers to the callers that wait for them, before they are stored.
// If the process dies first, the receiver gives them again.
func (t *tracker) take(answers []*wire.Result, woken *wokenCallers) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.changed()
	now := time.Now()
	for _, answer := range answers {
		op, err := t.window.Take(answer, now)
		if err != nil {
			return err
		}
		if op == nil {
			continue
		}
		awaited := t.wakeWaiters(op, woken)
		// An answer that nobody waits for reaches OnResult only when it is stored.
		if !awaited && t.hasOnResult {
			t.window.StoreAtOnce()
		}
	}
	if t.window.HasUnsent() {
		t.wakeWriter.Raise()
	}
	return nil
}

func (t *tracker) tooManyAnswers() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.window.TooManyAnswers()
}

// expectsAnswers reports whether any are likely to come soon.
func (t *tracker) expectsAnswers() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	reachable := t.ended == nil && t.peer.err == nil
	return reachable && t.window.PendingCount() > 0 && t.window.PutOff() == nil
}

// Storing answers.

// answered returns the operations in that place, and the refusals that Wait has
// returned and no commit has dealt with.
func (t *tracker) answered() (ops []*rules.Operation, told map[uint64]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.window.Answered(), t.window.Told()
}

func (t *tracker) hasAnswersToStore() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.window.StoreAt().IsZero()
}

// runSettlerBy has the settler run at that time, or before, for work other than storing answers.
func (t *tracker) runSettlerBy(by time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.changed()
	t.settlerDueBy = earliest(t.settlerDueBy, by)
}

func (t *tracker) settlerDue() time.Time { return earliest(t.window.StoreAt(), t.settlerDueBy) }

// isSettlerDue reports whether the settler should run now. If not, it returns when
// that is due, or the zero time. The settler is woken if it becomes due sooner.
func (t *tracker) isSettlerDue() (now bool, later time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	due := t.settlerDue()
	t.settlerWakeAt = due
	if due.IsZero() || time.Now().Before(due) {
		return false, due
	}
	t.settlerDueBy = time.Time{}
	return true, time.Time{}
}

func (t *tracker) setCallbackErr(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.changed()
	t.callbackErr = err
}
