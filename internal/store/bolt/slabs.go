package bolt

import "sync"

// This file has the memory in which a write transaction builds its rows and unpacks the
// ledger's blocks. The next transaction uses it again, so that the garbage collector need
// not deal with a copy of every payload. docs/performance.md has what that gains.

var (
	byteSlabs = &slabPool[byte]{size: 256 << 10}
	itemSlabs = &slabPool[item]{size: 2 << 10}
)

// A slabPool has the spare slabs of one type.
type slabPool[T any] struct {
	size  int // a slab has a multiple of this many elements
	spare sync.Pool
}

// slabs are those that one transaction is using. The length of each is how much of it has been taken.
type slabs[T any] struct {
	pool *slabPool[T] // if it is nil, take allocates from the heap
	used []*[]T
}

// take returns an empty slice with that capacity.
func (s *slabs[T]) take(size int) []T {
	if s.pool == nil {
		return make([]T, 0, size)
	}
	slab := s.withRoomFor(size)
	start := len(*slab)
	*slab = (*slab)[:start+size]
	return (*slab)[start : start : start+size]
}

func (s *slabs[T]) withRoomFor(size int) *[]T {
	if len(s.used) > 0 {
		newest := s.used[len(s.used)-1]
		if size <= cap(*newest)-len(*newest) {
			return newest
		}
	}
	slab, found := s.pool.spare.Get().(*[]T)
	if !found || size > cap(*slab) {
		slab = new(make([]T, 0, (size/s.pool.size+1)*s.pool.size))
	}
	s.used = append(s.used, slab)
	return slab
}

func (s *slabs[T]) giveBack() {
	for _, slab := range s.used {
		*slab = (*slab)[:0]
		s.pool.spare.Put(slab)
	}
}

// memory is one transaction's slabs.
type memory struct {
	bytes slabs[byte]
	items slabs[item]
}

// reusedMemory is for a transaction whose end the store sees, and then calls release.
func reusedMemory() memory {
	return memory{slabs[byte]{pool: byteSlabs}, slabs[item]{pool: itemSlabs}}
}

func (m *memory) release() {
	m.bytes.giveBack()
	// Items point into bbolt's mapping, which may be gone by the next transaction.
	for _, slab := range m.items.used {
		clear(*slab)
	}
	m.items.giveBack()
}
