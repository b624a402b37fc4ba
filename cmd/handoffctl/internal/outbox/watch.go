package outbox

import (
	"context"
	"sort"
	"time"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/peer"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

const (
	pollMost  = 200 * time.Millisecond
	watchMost = 30 * time.Second // a drop file may be lost unnoticed, and only a turn replaces it
	// lookLeast is the time that a receiver gets to reply, however little is left to wait.
	lookLeast = 500 * time.Millisecond
)

// watch waits, without the outbox, while the receiver works through its drop
// folder. It ends when the wait is over or a turn is due, and returns how many
// operations seem to be answered. Only the outbox can say so for sure, since a
// lookup does not compare content.
func (w *waiter) watch(ctx context.Context) (answered int) {
	answered = len(w.Final)
	began := time.Now()
	resendAfter := w.resends.Next()
	polls := wait.Backoff{First: tick, Max: pollMost}
	for {
		wait.Sleep(ctx, min(polls.Next(), time.Until(w.deadline)))
		// An interrupt cuts a look short, so one more follows it.
		interrupted := ctx.Err() != nil
		more, stalled := w.look(ctx, answered)
		answered += more
		w.progress(answered)

		watched := time.Since(began)
		turnIsDue := answered == len(w.IDs) || watched >= watchMost || stalled && watched >= resendAfter
		if turnIsDue || interrupted || !time.Now().Before(w.deadline) {
			return answered
		}
	}
}

// look asks the receiver how many more operations it has answered, and whether
// it has stalled: it is there, but the next operation does not seem to have reached it.
func (w *waiter) look(ctx context.Context, answered int) (more int, stalled bool) {
	limit := min(max(time.Until(w.deadline), lookLeast), Brief)
	if ctx.Err() != nil {
		ctx, limit = context.WithoutCancel(ctx), lookLeast
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	next := w.head // which may be another command's, with these waiting behind it
	if answered > 0 || next == "" {
		next = w.IDs[answered]
	}
	var nextResult *wire.Result
	err := peer.Ask(ctx, w.box.Root, w.box.From, w.box.To, func(c *peer.Conn) (err error) {
		more, err = countAnswered(c, w.IDs[answered:])
		if err == nil && more == 0 {
			nextResult, err = c.Lookup(string(next))
		}
		return err
	})
	switch {
	case err != nil:
		w.Why, w.disconnected = err, true
		return more, false
	case w.putOff():
		return more, false // sending it again would cut short the wait that the receiver asked for
	}
	w.Why = nil
	// After a failed connection, "in-progress" may be only the start of a call that has died.
	return more, more == 0 && (w.disconnected || nextResult.Status == wire.Unknown)
}

// countAnswered bisects, since operations are answered in order.
func countAnswered(c *peer.Conn, ids []handoff.ID) (n int, failure error) {
	n = sort.Search(len(ids), func(i int) bool {
		result, err := c.Lookup(string(ids[i]))
		if err != nil {
			failure = err
		}
		return err != nil || !result.Status.Final()
	})
	return n, failure
}
