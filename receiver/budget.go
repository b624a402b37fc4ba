package receiver

import (
	"context"
	"sync"
)

// What connections may hold in frames that are being read or not yet decided.
// A receiver that is behind, or whose peers stall, stops reading.
const (
	// A connection that holds nothing may always take this much, so that small
	// operations pass whatever the others do.
	freeBytes = 128 << 10
	// Up to this much for each connection is read ahead of the store.
	aheadBytes = 2 << 20
	// Of the total, frames that are larger than that must leave some for the rest.
	largeBytes = 52 << 20
	totalBytes = 64 << 20
)

type budget struct {
	mu    sync.Mutex
	total int
	freed chan struct{} // non-nil while anyone waits
}

// A share is one connection's part of the budget.
type share struct {
	*budget
	held   int
	parked int // the part of held that the total leaves out
}

func (s *share) fits(size int) bool {
	switch {
	case s.held == 0 && size <= freeBytes:
		return true
	case s.held+size <= aheadBytes:
		return s.total+size <= totalBytes
	}
	return s.held == 0 && s.total+size <= largeBytes
}

// take waits until there is room, and reports false if ctx ends first.
func (s *share) take(ctx context.Context, size int) bool {
	for s.mu.Lock(); !s.fits(size); s.mu.Lock() {
		if s.freed == nil {
			s.freed = make(chan struct{})
		}
		freed := s.freed
		s.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return false
		}
	}
	s.held, s.total = s.held+size, s.total+size
	s.mu.Unlock()
	return true
}

// add counts bytes that are in memory already, or with a negative size gives some back.
func (s *share) add(size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held += size
	s.count(size)
}

// park takes what the connection holds out of the total, or puts it back. An
// external handler may take any time, and other senders must not wait for it.
func (s *share) park(parked bool) {
	if parked == (s.parked > 0) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.parked
	if s.parked = 0; parked {
		s.parked = s.held
	}
	s.count(before - s.parked)
}

func (b *budget) count(size int) {
	if b.total += size; size < 0 && b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
