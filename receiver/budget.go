package receiver

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/localhandoff/handoff/internal/wait"
)

// What streams may hold in frames that are being read or not yet answered. A stream that
// has no room stops reading. docs/limits.md states these figures.
const (
	// A stream may always hold this much, so that small operations pass whatever the others do.
	freeBytes = 128 << 10

	// It reads ahead up to aheadBytes, while the pool for that has room. Nobody waits for this
	// pool, because what is in it may lie behind an external handler, for any time.
	aheadBytes     = 2 << 20
	aheadPoolBytes = 12 << 20

	// A stream that holds nothing and still has no room for a frame waits its turn at one of
	// these pools. Frames above aheadBytes have their own, so that neither sort holds up the other.
	mediumPoolBytes = 8 << 20
	largePoolBytes  = 52 << 20
)

// messageOverhead is roughly what a message costs in memory beyond its frame.
const messageOverhead = 400

type budget struct {
	ahead         atomic.Int64
	medium, large *semaphore.Weighted
}

func newBudget() *budget {
	return &budget{medium: semaphore.NewWeighted(mediumPoolBytes), large: semaphore.NewWeighted(largePoolBytes)}
}

// An account is one stream's part of the budget. One goroutine takes from it, and any may release.
type account struct {
	budget   *budget
	released wait.Signal

	mu       sync.Mutex
	reserved int
	pooled   int // the part of reserved for which it waited at a pool
}

// A reservation is the memory that an account has taken for a run of frames.
type reservation struct {
	bytes  int
	pooled int                 // the first frame's bytes, if that waited at a pool
	pool   *semaphore.Weighted // at which it did, until leavePool
}

func (b *budget) newAccount() *account { return &account{budget: b, released: wait.NewSignal()} }

// take waits until there is room for a frame, or ctx ends.
func (a *account) take(ctx context.Context, frameSize int) (r reservation, err error) {
	for !a.tryTake(&r, frameSize) {
		if a.isEmpty() {
			return a.waitAtPool(ctx, frameSize+messageOverhead)
		}
		if !a.released.Wait(ctx) {
			return r, ctx.Err()
		}
	}
	return r, nil
}

func (a *account) waitAtPool(ctx context.Context, bytes int) (reservation, error) {
	pool := a.budget.medium
	if bytes > aheadBytes {
		pool = a.budget.large
	}
	if err := pool.Acquire(ctx, int64(bytes)); err != nil {
		return reservation{}, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.change(bytes, bytes)
	return reservation{bytes: bytes, pooled: bytes, pool: pool}, nil
}

// tryTake enlarges r by a frame, unless that would mean waiting.
func (a *account) tryTake(r *reservation, frameSize int) bool {
	bytes := frameSize + messageOverhead
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.reserved+bytes > aheadBytes {
		return false
	}
	if overdrawn := a.change(bytes, 0); overdrawn {
		a.change(-bytes, 0)
		return false
	}
	r.bytes += bytes
	return true
}

// release follows the answers to the frames in r.
func (a *account) release(r *reservation) {
	r.leavePool()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.change(-r.bytes, -r.pooled)
	*r = reservation{}
	a.released.Raise()
}

func (a *account) isEmpty() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.reserved == 0
}

// change keeps the pool for reading ahead up to date. It reports whether the account has
// just taken more from that than it has.
func (a *account) change(reserved, pooled int) (overdrawn bool) {
	before := a.readAhead()
	a.reserved += reserved
	a.pooled += pooled
	more := a.readAhead() - before
	return a.budget.ahead.Add(int64(more)) > aheadPoolBytes && more > 0
}

func (a *account) readAhead() int { return max(a.reserved-a.pooled-freeBytes, 0) }

// leavePool lets the next in line in. It comes once the first frame is answered, or counts
// toward [externalBytes], so that nobody waits at a pool for an external handler.
func (r *reservation) leavePool() {
	if r.pool != nil {
		r.pool.Release(int64(r.pooled))
		r.pool = nil
	}
}
