package bolt

import "sync"

// This file has the memory in which a write transaction builds its rows and unpacks the
// ledger's blocks. The next transaction uses it again, so that the garbage collector need
// not deal with a copy of every payload. docs/performance.md has what that gains.

var (
	byteSlabs = &slabSort[byte]{size: 256 << 10}
	itemSlabs = &slabSort[item]{size: 2 << 10}
)

// A slabSort has the spare slabs of one type.
type slabSort[T any] struct {
	size  int // a slab has a multiple of this many elements
	spare sync.Pool
}

// slabs are those that one transaction has taken. The zero value allocates in their place.
type slabs[T any] struct {
	sort *slabSort[T]
	used []*[]T
	free []T
}

// take returns an empty slice with that capacity.
func (s *slabs[T]) take(size int) []T {
	if s.sort == nil {
		return make([]T, 0, size)
	}
	if size > len(s.free) {
		slab, found := s.sort.spare.Get().(*[]T)
		if !found || size > len(*slab) {
			slab = new(make([]T, (size/s.sort.size+1)*s.sort.size))
		}
		s.used = append(s.used, slab)
		s.free = *slab
	}
	taken := s.free[:0:size]
	s.free = s.free[size:]
	return taken
}

func (s *slabs[T]) giveBack() {
	for _, slab := range s.used {
		s.sort.spare.Put(slab)
	}
}

// memory is one transaction's slabs.
type memory struct {
	bytes slabs[byte]
	items slabs[item]
}

// reusedMemory is for a transaction whose end the store sees, and then calls release.
func reusedMemory() memory {
	return memory{slabs[byte]{sort: byteSlabs}, slabs[item]{sort: itemSlabs}}
}

func (m *memory) release() {
	m.bytes.giveBack()
	// Items point into bbolt's mapping, which may be gone by the next transaction.
	for _, slab := range m.items.used {
		clear(*slab)
	}
	m.items.giveBack()
}
