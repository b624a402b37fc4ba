package receiver

import (
	"fmt"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/deaths"
	"github.com/localhandoff/handoff/wire"
)

// checkDeaths answers an operation that must not run now, because the process
// has died in its handler.
func (d *decision) checkDeaths() (answer wire.Result, answered bool) {
	if !d.deaths.IsSuspect(d.deathKey) {
		return answer, false // without reading the clock, since nearly every operation ends here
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
