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
	waited int // the part of held that was waited for
}

// A grant is the room for a run of frames.
type grant struct {
	size   int
	waited int                 // the size of the first frame, if that waited its turn
	pool   *semaphore.Weighted // at which it did, until leavePool
}

func (b *budget) newShare() *share { return &share{budget: b, released: wait.NewSignal()} }

// take waits until there is room for a frame, or ctx ends.
func (s *share) take(ctx context.Context, size int) (g grant, err error) {
	for !s.tryExtend(&g, size) {
		if s.isEmpty() {
			return s.waitAtPool(ctx, size)
		}
		if !s.released.Wait(ctx) {
			return g, ctx.Err()
		}
	}
	return g, nil
}

func (s *share) waitAtPool(ctx context.Context, size int) (grant, error) {
	pool := s.budget.medium
	if size > aheadBytes {
		pool = s.budget.large
	}
	if err := pool.Acquire(ctx, int64(size)); err != nil {
		return grant{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.change(size, size)
	return grant{size: size, waited: size, pool: pool}, nil
}

// tryExtend adds a frame to a grant, if there is room for it now.
func (s *share) tryExtend(g *grant, size int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held+size > aheadBytes {
		return false
	}
	if overdrawn := s.change(size, 0); overdrawn {
		s.change(-size, 0)
		return false
	}
	g.size += size
	return true
}

// extend adds bytes that are in memory already.
func (s *share) extend(g *grant, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.change(size, 0)
	g.size += size
}

// release follows the answers to a grant's frames.
func (s *share) release(g *grant) {
	g.leavePool()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.change(-g.size, -g.waited)
	*g = grant{}
	s.released.Raise()
}

func (s *share) isEmpty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held == 0
}

// change keeps the pool for reading ahead up to date. It reports whether the share has
// just taken more from that than it has.
func (s *share) change(held, waited int) (overdrawn bool) {
	before := s.readAhead()
	s.held += held
	s.waited += waited
	more := s.readAhead() - before
	return s.budget.ahead.Add(int64(more)) > aheadPoolBytes && more > 0
}

func (s *share) readAhead() int { return max(s.held-s.waited-freeBytes, 0) }

// leavePool lets the next in line in. It comes once the first frame is answered, or counts
// toward [externalBytes], so that nobody waits at a pool for an external handler.
func (g *grant) leavePool() {
	if g.pool != nil {
		g.pool.Release(int64(g.waited))
		g.pool = nil
	}
}
