package pages

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// bucketHeaderSize is the start of a bucket's value: its root page, and its sequence.
// If the root is 0, the likeness of a leaf follows.
const bucketHeaderSize = 16

// ErrGaveUp means that [Snapshot.Verify] was told to stop.
var ErrGaveUp = errors.New("the pages were not all verified")

// Verify returns a [Damage] unless each page is sound, and is either free or in the
// tree once. It asks giveUp before each page, unless that is nil.
func (s Snapshot) Verify(file io.ReaderAt, giveUp func() bool) error {
	w := s.newWalk(file)
	w.giveUp = giveUp
	if err := w.claimFreePages(); err != nil {
		return err
	}
	if err := w.page(s.Root, position{isBucketRoot: true}); err != nil {
		return err
	}
	// A pointer that damage has moved down its own subtree leaves a sound tree.
	// Only the pages that it has cut off give it away.
	if i := slices.Index(w.claimed[2:], false); i >= 0 && s.Freelist != NoFreelist {
		return Damagef("page %d is neither in use nor free", 2+i)
	}
	return nil
}

// VerifyFreelist is the part of [Snapshot.Verify] that is quick for a file of any size.
func (s Snapshot) VerifyFreelist(file io.ReaderAt) error { return s.newWalk(file).claimFreePages() }

// A walk visits the pages of a snapshot.
type walk struct {
	Snapshot
	file    io.ReaderAt
	giveUp  func() bool
	claimed []bool   // by page: free, or visited already
	levels  []*level // by depth
}

// A level is the memory that the nodes at one depth use in turn.
type level struct {
	page    []byte
	entries []entry
}

// A position is what a node's place in the tree demands of it.
type position struct {
	depth        int
	inBucket     bool   // outside any, every entry must be a bucket
	isBucketRoot bool   // only such a node may be empty
	first, limit []byte // its first key, and a key above all its own; nil if not known
}

func (s Snapshot) newWalk(file io.ReaderAt) *walk {
	return &walk{Snapshot: s, file: file, claimed: make([]bool, s.Pages)}
}

func (w *walk) level(depth int) *level {
	for depth >= len(w.levels) {
		w.levels = append(w.levels, &level{page: make([]byte, w.PageSize)})
	}
	return w.levels[depth]
}

// claim marks a run of pages as accounted for.
func (w *walk) claim(first, count uint64) error {
	if first < 2 || first > w.Pages || count > w.Pages-first {
		return Damagef("page %d lies outside the file", first)
	}
	for id := first; id < first+count; id++ {
		if w.claimed[id] {
			return Damagef("page %d is used twice", id)
		}
		w.claimed[id] = true
	}
	return nil
}

// readPage claims a page and those that it overflows into.
func (w *walk) readPage(id uint64, depth int) (*node, error) {
	if err := w.claim(id, 1); err != nil {
		return nil, err
	}
	pageSize := uint64(w.PageSize)
	n := &node{file: w.file, id: id, at: id * pageSize, head: w.level(depth).page}
	if err := n.read(0, n.head); err != nil {
		return nil, err
	}
	if order.Uint64(n.head) != id {
		return nil, n.malformed()
	}
	overflow := uint64(order.Uint32(n.head[12:]))
	n.size = (1 + overflow) * pageSize
	return n, w.claim(id+1, overflow)
}

// page verifies a page and all that is below it.
func (w *walk) page(id uint64, at position) error {
	if w.giveUp != nil && w.giveUp() {
		return ErrGaveUp
	}
	n, err := w.readPage(id, at.depth)
	if err != nil {
		return err
	}
	if n.flags() == branchFlag {
		return w.branch(n, at)
	}
	return w.leaf(n, at)
}

// entries returns a node's entries, if they are sound and fit its position.
func (w *walk) entries(n *node, at position) ([]entry, error) {
	level := w.level(at.depth)
	entries, err := n.entries(level.entries)
	if err != nil {
		return nil, err
	}
	level.entries = entries
	if len(entries) == 0 {
		if !at.isBucketRoot || n.flags() != leafFlag {
			return nil, n.malformed()
		}
		return nil, nil
	}
	startsRight := at.first == nil || bytes.Equal(entries[0].key, at.first)
	endsRight := at.limit == nil || bytes.Compare(entries[len(entries)-1].key, at.limit) < 0
	if !startsRight || !endsRight {
		return nil, n.malformed()
	}
	return entries, nil
}

func (w *walk) branch(n *node, at position) error {
	entries, err := w.entries(n, at)
	if err != nil {
		return err
	}
	for i, e := range entries {
		below := position{depth: at.depth + 1, inBucket: at.inBucket, first: e.key, limit: at.limit}
		if i+1 < len(entries) {
			below.limit = entries[i+1].key
		}
		if err := w.page(e.child, below); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) leaf(n *node, at position) error {
	if n.flags() != leafFlag {
		return n.malformed()
	}
	entries, err := w.entries(n, at)
	if err != nil {
		return err
	}
	for _, e := range entries {
		switch {
		case e.isBucket:
			err = w.bucket(n, e, at.depth+1)
		case !at.inBucket:
			err = n.malformed()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// bucket verifies the bucket that one of a leaf's entries holds or points at.
func (w *walk) bucket(leaf *node, e entry, depth int) error {
	size := e.end - e.valueAt
	if size < bucketHeaderSize {
		return leaf.malformed()
	}
	value, err := leaf.bytes(e.valueAt, min(size, uint64(w.PageSize)))
	if err != nil {
		return err
	}
	at := position{depth: depth, inBucket: true, isBucketRoot: true}
	if root := order.Uint64(value); root != 0 {
		return w.page(root, at)
	}
	if size < bucketHeaderSize+headerSize {
		return leaf.malformed()
	}
	inline := &node{
		file: w.file,
		id:   leaf.id,
		at:   leaf.at + e.valueAt + bucketHeaderSize,
		size: size - bucketHeaderSize,
		head: value[bucketHeaderSize:],
	}
	return w.leaf(inline, at)
}
