package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/wait"
)

// The layout of a page in bbolt's file format 2.
const (
	pageHeaderSize   = 16
	branchFlag       = 0x01
	leafFlag         = 0x02
	bucketFlag       = 0x01 // of a leaf's entry
	entrySize        = 16
	bucketHeaderSize = 16
)

// The tree of a file up to this size is verified at open, which takes a few
// milliseconds. That of a larger one is verified soon after, in the background.
const (
	verifiedAtOpen = 16 << 20
	verifyAfter    = time.Second
	verifyGivesWay = 16 // commits, after which it tries again later
)

// A tree verifies the shape of each page. bbolt trusts that: with one wrong bit
// there it can overlook rows, loop for ever, or take all memory.
type tree struct {
	giveUp    func() bool // once true, it stays so
	file      io.ReaderAt
	pageSize  uint64
	taken     []bool   // by page: free, or reached already
	knowsFree bool     // taken holds all the free pages
	buffers   [][]byte // by depth
	nesting   int      // of the bucket in hand; at 0, every entry must be a bucket
}

func newTree(file io.ReaderAt, tx *bbolt.Tx, giveUp func() bool) *tree {
	pageSize := uint64(tx.DB().Info().PageSize)
	return &tree{giveUp: giveUp, file: file, pageSize: pageSize, taken: make([]bool, uint64(tx.Size())/pageSize)}
}

func (t *tree) verify(tx *bbolt.Tx) {
	t.page(uint64(tx.Cursor().Bucket().Root()), 0, nil, nil)
	// A pointer that damage has moved down its own subtree leaves a sound tree.
	// Only the pages that it has cut off give it away.
	if i := slices.Index(t.taken[2:], false); i >= 0 && t.knowsFree && !t.giveUp() {
		Damage("page %d is neither in use nor free", 2+i)
	}
}

// take claims a page and those that it overflows into.
func (t *tree) take(id, overflow uint64) {
	if pages := uint64(len(t.taken)); id < 2 || id >= pages || overflow >= pages-id {
		Damage("page %d lies outside the file", id)
	}
	for i := id; i <= id+overflow; i++ {
		if t.taken[i] {
			Damage("page %d is used twice", i)
		}
		t.taken[i] = true
	}
}

// page verifies a subtree, whose keys start with first and stay below limit, unless those are nil.
func (t *tree) page(id uint64, depth int, first, limit []byte) {
	if t.giveUp() {
		return
	}
	if depth == len(t.buffers) {
		t.buffers = append(t.buffers, make([]byte, t.pageSize))
	}
	t.take(id, 0)
	n := node{tree: t, id: id, depth: depth, at: id * t.pageSize, head: t.buffers[depth]}
	n.head = n.read(0, n.head)
	overflow := uint64(binary.NativeEndian.Uint32(n.head[12:]))
	if overflow > 0 {
		t.take(id+1, overflow-1)
	}
	n.size = (overflow + 1) * t.pageSize
	n.require(binary.NativeEndian.Uint64(n.head) == id)
	n.require(n.verify(first, limit) >= overflow*t.pageSize)
}

// A node is a page with its overflow, or the likeness of one inside a small bucket's value.
type node struct {
	*tree
	id, at, size uint64
	depth        int
	head         []byte // its first bytes; the rest is read as needed, since values can be huge
}

func (n *node) require(ok bool) {
	if !ok {
		Damage("page %d is malformed", n.id)
	}
}

func (n *node) read(offset uint64, into []byte) []byte {
	_, err := n.file.ReadAt(into, int64(n.at+offset))
	must(err)
	return into
}

func (n *node) bytes(offset, size uint64) []byte {
	n.require(offset+size <= n.size)
	if offset+size <= uint64(len(n.head)) {
		return n.head[offset : offset+size]
	}
	return n.read(offset, make([]byte, size))
}

// verify relies on bbolt's packing: the entries, then each one's key and value
// with no gaps. It returns where that ends.
func (n *node) verify(first, limit []byte) (end uint64) {
	order := binary.NativeEndian
	header := n.bytes(0, pageHeaderSize)
	flags, count := order.Uint16(header[8:]), uint64(order.Uint16(header[10:]))
	n.require(flags == leafFlag || flags == branchFlag && n.at == n.id*n.pageSize)
	n.require(count > 0 || flags == leafFlag && (n.depth == 0 || n.size == pageHeaderSize))
	entries := n.bytes(pageHeaderSize, count*entrySize)
	end = pageHeaderSize + count*entrySize
	var previous []byte
	var child uint64 // of the previous entry, whose limit is the next key
	for i := range count {
		entry, valueSize := entries[i*entrySize:], uint64(0)
		place := entry
		if flags == leafFlag {
			place, valueSize = entry[4:], uint64(order.Uint32(entry[12:]))
		}
		keySize := uint64(order.Uint32(place[4:]))
		n.require(pageHeaderSize+i*entrySize+uint64(order.Uint32(place)) == end && keySize <= bbolt.MaxKeySize)
		key := n.bytes(end, keySize)
		n.require(bytes.Compare(previous, key) < 0 && (i > 0 || first == nil || bytes.Equal(key, first)))
		end += keySize + valueSize
		n.require(end <= n.size)
		if flags == branchFlag {
			if i > 0 {
				n.page(child, n.depth+1, previous, key)
			}
			child = order.Uint64(entry[8:])
		} else if order.Uint32(entry)&bucketFlag != 0 {
			n.bucket(end-valueSize, valueSize)
		} else {
			n.require(n.nesting > 0)
		}
		previous = key
	}
	n.require(limit == nil || bytes.Compare(previous, limit) < 0)
	if flags == branchFlag {
		n.page(child, n.depth+1, previous, limit)
	}
	return end
}

func (n *node) bucket(offset, size uint64) {
	n.nesting++
	defer func() { n.nesting-- }()
	n.require(size >= bucketHeaderSize && size <= n.pageSize)
	value := n.bytes(offset, size)
	if root := binary.NativeEndian.Uint64(value); root != 0 {
		n.require(size == bucketHeaderSize)
		n.page(root, n.depth+1, nil, nil)
		return
	}
	inline := *n
	inline.at, inline.size, inline.head = n.at+offset+bucketHeaderSize, size-bucketHeaderSize, value[bucketHeaderSize:]
	n.require(inline.verify(nil, nil) == inline.size)
}

// withTree gives fn the tree that was committed when tx began.
func (s *Store) withTree(tx *Tx, giveUp func() bool, fn func(*tree)) error {
	file, err := files.Open(s.Path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	fn(newTree(file, tx.Bolt, giveUp))
	return nil
}

// verifyLater covers a file that was too large to verify at open. It waits a
// moment first, so that a program that soon exits does not pay for it.
func (s *Store) verifyLater(ctx context.Context) {
	pause := verifyAfter
	for wait.Sleep(ctx, pause) && s.verifyLive(ctx) {
		pause *= 2
	}
}

// verifyLive verifies a snapshot, unless it has to give way to commits: no page
// that they free can be used again until the snapshot ends.
func (s *Store) verifyLive(ctx context.Context) (busy bool) {
	before := s.commits.Load()
	giveUp := func() bool {
		busy = s.commits.Load()-before > verifyGivesWay
		return busy || ctx.Err() != nil
	}
	s.report(s.View(context.Background(), func(tx *Tx) error {
		return s.withTree(tx, giveUp, func(t *tree) {
			if busy = !t.takeFree(tx.Bolt); !busy {
				t.verify(tx.Bolt)
			}
		})
	}))
	return busy
}
