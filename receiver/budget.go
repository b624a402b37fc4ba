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

// A share is one stream's part of the budget. One goroutine takes from it, and any may release.
type share struct {
	budget   *budget
	released wait.Signal

	mu     sync.Mutex
	held   int
	pooled int // the part of held for which it waited at a pool
}

// A room is what has been taken for a run of frames.
type room struct {
	bytes  int
	pooled int                 // the first frame's bytes, if that waited at a pool
	pool   *semaphore.Weighted // at which it did, until leavePool
}

func (b *budget) newShare() *share { return &share{budget: b, released: wait.NewSignal()} }

// take waits until there is room for a frame, or ctx ends.
func (s *share) take(ctx context.Context, frameSize int) (r room, err error) {
	for !s.tryTake(&r, frameSize) {
		if s.isEmpty() {
			return s.waitAtPool(ctx, frameSize+messageOverhead)
		}
		if !s.released.Wait(ctx) {
			return r, ctx.Err()
		}
	}
	return r, nil
}

func (s *share) waitAtPool(ctx context.Context, bytes int) (room, error) {
	pool := s.budget.medium
	if bytes > aheadBytes {
		pool = s.budget.large
	}
	if err := pool.Acquire(ctx, int64(bytes)); err != nil {
		return room{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.change(bytes, bytes)
	return room{bytes: bytes, pooled: bytes, pool: pool}, nil
}

// tryTake enlarges r by a frame, unless that would mean waiting.
func (s *share) tryTake(r *room, frameSize int) bool {
	bytes := frameSize + messageOverhead
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held+bytes > aheadBytes {
		return false
	}
	if overdrawn := s.change(bytes, 0); overdrawn {
		s.change(-bytes, 0)
		return false
	}
	r.bytes += bytes
	return true
}

// release follows the answers to the frames in r.
func (s *share) release(r *room) {
	r.leavePool()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.change(-r.bytes, -r.pooled)
	*r = room{}
	s.released.Raise()
}

func (s *share) isEmpty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held == 0
}

// change keeps the pool for reading ahead up to date. It reports whether the share has
// just taken more from that than it has.
func (s *share) change(held, pooled int) (overdrawn bool) {
	before := s.readAhead()
	s.held += held
	s.pooled += pooled
	more := s.readAhead() - before
	return s.budget.ahead.Add(int64(more)) > aheadPoolBytes && more > 0
}

func (s *share) readAhead() int { return max(s.held-s.pooled-freeBytes, 0) }

// leavePool lets the next in line in. It comes once the first frame is answered, or counts
// toward [externalBytes], so that nobody waits at a pool for an external handler.
func (r *room) leavePool() {
	if r.pool != nil {
		r.pool.Release(int64(r.pooled))
		r.pool = nil
	}
}
