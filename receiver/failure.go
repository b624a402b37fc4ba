package receiver

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/deaths"
	"github.com/localhandoff/handoff/wire"
)

// defaultFailureWaits add up to a minute.
var defaultFailureWaits = []time.Duration{
	100 * time.Millisecond, 200 * time.Millisecond, 400 * time.Millisecond, 800 * time.Millisecond, 1500 * time.Millisecond,
	3 * time.Second, 6 * time.Second, 12 * time.Second, 16 * time.Second, 20 * time.Second,
}

const (
	// bugWaits is how many of the waits a handler with a bug gets.
	bugWaits = 2
	// passingFaultWait is the wait before another try, when the system lacks something.
	passingFaultWait = time.Second
)

func checkFailureWaits(waits []time.Duration) ([]time.Duration, error) {
	if waits == nil {
		return defaultFailureWaits, nil
	}
	if slices.ContainsFunc(waits, func(wait time.Duration) bool { return wait < 0 }) {
		return nil, errors.New("FailureWaits must not hold a negative wait")
	}
	return slices.Clone(waits), nil
}

// countFailure answers retry, until the handler has used up its tries.
func (d *decision) countFailure(v verdict) wire.Result {
	log := d.logFor(d.op).With("error", v.message)
	if v.stack != "" {
		log = log.With("stack", v.stack)
	}
	log.Error("a handler failed")

	waits, record := d.failureWaits, &d.record
	if v.ending == buggy {
		waits = waits[:min(len(waits), bugWaits)]
	}
	if record.failures >= uint64(len(waits)) {
		return d.refuse(rejected(handoff.CodeFailed, v.message))
	}
	record.failures++
	record.failedAt, record.age = time.Now().UnixMilli(), d.tx.Age()
	record.put(d.tx, d.key)
	return retry(waits[record.failures-1], v.message)
}

// waitLeft is how long the handler must still rest after a failure. A clock that
// has jumped either way ends the wait.
func (r *record) waitLeft(waits []time.Duration) time.Duration {
	// The app may have had more waits when the failures were counted.
	failures := min(r.failures, uint64(len(waits)))
	if failures == 0 {
		return 0
	}
	passed := time.Since(time.UnixMilli(r.failedAt))
	if passed < 0 {
		return 0
	}
	return waits[failures-1] - passed
}

// checkDeaths answers an operation that must not run now, because the process
// has died in its handler.
func (d *decision) checkDeaths() (answer wire.Result, answered bool) {
	if !d.deaths.IsSuspect(d.deathKey) {
		return answer, false
	}
	deadly, wait := d.deaths.Check(d.deathKey, time.Now())
	switch {
	case deadly:
		d.logFor(d.op).Error("ending an operation, because the process keeps dying in its handler")
		message := fmt.Sprintf("%s died at least %d times in the handler for this operation", d.name, deaths.Limit)
		return d.refuse(rejected(handoff.CodeFailed, message)), true
	case wait > 0 && !d.impatient:
		// The wait ends early if those ahead finish, so the sender is to ask again soon.
		return retry(min(wait, time.Second), d.name+" died while several handlers ran, so they start one by one"), true
	}
	return answer, false
}

// nextToSuspect reports whether the loaded operation or the next request is a
// suspect. The batch ends between those, so that a death undoes no other answer.
func (d *decision) nextToSuspect(next wire.Message) bool {
	if !d.deaths.HasSuspects() {
		return false
	}
	op, isOp := next.(*wire.Op)
	return d.deaths.IsSuspect(d.deathKey) || isOp && d.deaths.IsSuspect(deaths.KeyOf(recordKey(d.tx, d.from, op.ID)))
}

// forgetDeaths clears the operation of suspicion, if its final answer gets committed.
func (d *decision) forgetDeaths() {
	if !d.deaths.IsSuspect(d.deathKey) {
		return
	}
	key := d.deathKey
	d.tx.Finally(func(committed bool) {
		if committed {
			d.deaths.Forget(key)
		}
	})
}
