package receiver

import (
	"sync"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

const (
	// externalBytes bounds the payloads of the external handlers that are running, beyond
	// freeBytes for each. Such a handler may take any time, so an operation that does not
	// fit is answered retry, and does not wait in memory.
	externalBytes = 36 << 20
	// Room is kept for one such operation for as long as it comes back this often.
	claimLasts = 3 * time.Second
)

// externals are the calls of external handlers, from the transaction that writes a
// start until the one that writes the verdict.
type externals struct {
	mu      sync.Mutex
	running map[rules.Key]*wire.Op
	bytes   int // that count toward externalBytes
	claim   claim
}

// A claim keeps smaller payloads from taking the room for a large one, bit by bit, for ever.
type claim struct {
	key   rules.Key
	bytes int
	until time.Time
}

func (c *claim) keepsOut(key rules.Key, now time.Time) bool {
	return c.key != key && now.Before(c.until)
}

func externalCost(op *wire.Op) int { return max(len(op.Payload)-freeBytes, 0) }

func (e *externals) hasRoomFor(key rules.Key, op *wire.Op, now time.Time) bool {
	cost := externalCost(op)
	if cost == 0 {
		return true
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.claim.keepsOut(key, now) {
		cost += e.claim.bytes
	}
	return e.bytes+cost <= externalBytes
}

// claimRoom follows the answer to an operation that did not fit. It does nothing while another has the claim.
func (e *externals) claimRoom(key rules.Key, op *wire.Op, now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.claim.keepsOut(key, now) {
		e.claim = claim{key, externalCost(op), now.Add(claimLasts)}
	}
}

func (e *externals) isRunning(key rules.Key) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.running[key] != nil
}

func (e *externals) start(key rules.Key, op *wire.Op) {
	e.mu.Lock()
	defer e.mu.Unlock()
	// A copy whose start was rolled back may not have been ended yet.
	if other := e.running[key]; other != nil {
		e.bytes -= externalCost(other)
	}
	if e.claim.key == key {
		e.claim = claim{}
	}
	e.running[key] = op
	e.bytes += externalCost(op)
}

// end does nothing unless this copy of the operation is the one that is running.
func (e *externals) end(key rules.Key, op *wire.Op) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.running[key] == op {
		delete(e.running, key)
		e.bytes -= externalCost(op)
	}
}
