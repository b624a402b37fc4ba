package receiver

import (
	"context"
	"slices"
	"sync"
)

// What connections may hold in frames that are being read or not yet decided.
// A receiver that is behind, or whose peers stall, stops reading.
const (
	// A connection may always hold this much, so that small operations pass
	// whatever the others do.
	freeBytes = 128 << 10
	// Up to this much for each connection is read ahead of the store. A frame
	// that is longer is large, and is held alone.
	aheadBytes = 2 << 20
	// Large frames have a pool of their own, so that neither sort starves the other.
	smallPoolBytes = 12 << 20
	largePoolBytes = 52 << 20
)

// externalBytes bounds the payloads of the external handlers that are running,
// but for those of up to freeBytes. Such a handler may take any time, so an
// operation that does not fit is answered retry, and does not wait in a pool.
const externalBytes = 36 << 20

type budget struct {
	mu           sync.Mutex
	small, large pool
	changed      chan struct{} // non-nil while anyone waits
}

// A pool serves those that wait for room in the order in which they came.
type pool struct {
	used, limit int
	queue       []*share
}

func newBudget() *budget {
	return &budget{small: pool{limit: smallPoolBytes}, large: pool{limit: largePoolBytes}}
}

func (b *budget) wakeAll() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

// A share is one connection's part of the budget.
type share struct {
	budget  *budget
	pool    *pool // that it is charged to
	held    int
	parked  int // the part of held that no pool is charged for
	charged int
}

func (b *budget) newShare() *share { return &share{budget: b, pool: &b.small} }

func (s *share) chargeFor(held int) int { return max(held-s.parked-freeBytes, 0) }

// charge brings the pool up to date with what the share holds.
func (s *share) charge() {
	due := s.chargeFor(s.held)
	s.pool.used += due - s.charged
	s.charged = due
}

// take waits until there is room for a frame, and reports false if ctx ends first.
func (s *share) take(ctx context.Context, size int) bool {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.await(ctx, func() bool { return s.held == 0 || s.held+size <= aheadBytes }) {
		return false
	}
	s.pool = &b.small
	if size > aheadBytes {
		s.pool = &b.large
	}
	if !s.awaitRoom(ctx, size) {
		return false
	}
	s.held += size
	s.charge()
	return true
}

func (s *share) awaitRoom(ctx context.Context, size int) bool {
	p := s.pool
	needed := func() int { return s.chargeFor(s.held+size) - s.charged }
	if needed() == 0 {
		return true
	}
	p.queue = append(p.queue, s)
	defer func() {
		p.queue = slices.DeleteFunc(p.queue, func(other *share) bool { return other == s })
		if len(p.queue) > 0 {
			s.budget.wakeAll()
		}
	}()
	return s.budget.await(ctx, func() bool { return needed() == 0 || p.queue[0] == s && p.used+needed() <= p.limit })
}

// await lets go of the lock until ready holds, and reports false if ctx ends first.
func (b *budget) await(ctx context.Context, ready func() bool) bool {
	for !ready() {
		if b.changed == nil {
			b.changed = make(chan struct{})
		}
		changed := b.changed
		b.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		b.mu.Lock()
		if ctx.Err() != nil {
			return false
		}
	}
	return true
}

// add counts bytes that are in memory already, or with a negative size gives some back.
func (s *share) add(size int) {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.held += size
	s.charge()
	if size < 0 {
		s.budget.wakeAll()
	}
}

// park takes what the connection holds out of its pool, or puts it back. An
// external handler may take any time, and other senders must not wait for it.
func (s *share) park(parked bool) {
	if parked == (s.parked > 0) {
		return
	}
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.parked = 0
	if parked {
		s.parked = s.held
		s.budget.wakeAll()
	}
	s.charge()
}
