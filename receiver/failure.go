package receiver

import (
	"errors"
	"slices"
	"time"

	"github.com/localhandoff/handoff/handoff"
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
