package bolt

import "sync"

const slabSize = 256 << 10

var slabPool = sync.Pool{New: func() any { return new([]byte) }}

// slabs are the memory for one transaction's rows, which bbolt keeps until the commit.
// The next transaction uses them again, so that the garbage collector need not
// deal with a copy of every payload. docs/performance.md has what that gains.
type slabs struct {
	used []*[]byte
	free []byte
}

// take returns an empty slice with that capacity. Nil slabs allocate it.
func (s *slabs) take(size int) []byte {
	if s == nil {
		return make([]byte, 0, size)
	}
	if size > len(s.free) {
		slab := slabPool.Get().(*[]byte)
		if size > len(*slab) {
			*slab = make([]byte, (size/slabSize+1)*slabSize)
		}
		s.used = append(s.used, slab)
		s.free = *slab
	}
	taken := s.free[:0:size]
	s.free = s.free[size:]
	return taken
}

// release follows the end of the transaction.
func (s *slabs) release() {
	for _, slab := range s.used {
		slabPool.Put(slab)
	}
}
