package reliability

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store/bolt"
)

// A padding is a way to lay out bbolt's pages that bbolt reads, and does not write itself.
type padding struct {
	gap        int  // bytes around each key and value, and after each small bucket
	noise      bool // in the gaps, in place of zeros
	backwards  bool // the order of a page's keys and values, and of the free pages
	sparePages int  // of overflow, after each page
}

// A padder writes a new file with the content of another.
type padder struct {
	padding
	random *rand.Rand
	file   []byte
}

// A paddedEntry is of a leaf, or with a child of a branch.
type paddedEntry struct {
	key, value []byte
	isBucket   bool
	child      uint64
}

var order = binary.NativeEndian

const branchFlag, leafFlag, freelistFlag = 0x01, 0x02, 0x10

func (p *padder) appendGap(b []byte) []byte {
	for range p.gap {
		filler := byte(0)
		if p.noise {
			filler = byte(p.random.Uint32())
		}
		b = append(b, filler)
	}
	return b
}

func pageHeader(flags, count int) []byte {
	header := make([]byte, entriesAt)
	order.PutUint16(header[8:], uint16(flags))
	order.PutUint16(header[countAt:], uint16(count))
	return header
}

// node lays out a page, without its number.
func (p *padder) node(flags int, entries []paddedEntry) []byte {
	node := append(pageHeader(flags, len(entries)), make([]byte, entrySize*len(entries))...)
	inOrder := slices.All(entries)
	if p.backwards {
		inOrder = slices.Backward(entries)
	}
	for i, e := range inOrder {
		node = p.appendGap(node)
		slotAt := entriesAt + i*entrySize
		offset := uint32(len(node) - slotAt)
		var slot []byte
		if flags == leafFlag {
			slot = make([]byte, 4)
			if e.isBucket {
				order.PutUint32(slot, 1)
			}
		}
		slot = order.AppendUint32(slot, offset)
		slot = order.AppendUint32(slot, uint32(len(e.key)))
		if flags == leafFlag {
			slot = order.AppendUint32(slot, uint32(len(e.value)))
		} else {
			slot = order.AppendUint64(slot, e.child)
		}
		copy(node[slotAt:], slot)
		node = slices.Concat(node, e.key, e.value)
	}
	return p.appendGap(node)
}

// addPage returns the page's number.
func (p *padder) addPage(page []byte) uint64 {
	id := uint64(len(p.file) / pageSize)
	overflow := (len(page)-1)/pageSize + p.sparePages
	order.PutUint64(page, id)
	order.PutUint32(page[12:], uint32(overflow))
	p.file = append(p.file, page...)
	p.file = append(p.file, make([]byte, (1+overflow)*pageSize-len(page))...)
	return id
}

// addTree writes a bucket's pages, and returns its root.
func (p *padder) addTree(entries []paddedEntry) uint64 {
	const perLeaf = 7
	if len(entries) <= perLeaf {
		return p.addPage(p.node(leafFlag, entries))
	}
	var branch []paddedEntry
	for leaf := range slices.Chunk(entries, perLeaf) {
		branch = append(branch, paddedEntry{key: leaf[0].key, child: p.addPage(p.node(leafFlag, leaf))})
	}
	return p.addPage(p.node(branchFlag, branch))
}

func (p *padder) entriesOf(bucket *bbolt.Bucket) (entries []paddedEntry) {
	cursor := bucket.Cursor()
	for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
		nested := bucket.Bucket(key)
		if nested != nil {
			value = p.valueOf(nested)
		}
		entries = append(entries, paddedEntry{key: key, value: value, isBucket: nested != nil})
	}
	return entries
}

// valueOf returns what stands for a bucket in its parent.
func (p *padder) valueOf(bucket *bbolt.Bucket) []byte {
	entries := p.entriesOf(bucket)
	value := make([]byte, 16)
	order.PutUint64(value[8:], bucket.Sequence())
	if isInline := bucket.Root() == 0; isInline {
		return append(value, p.node(leafFlag, entries)...)
	}
	order.PutUint64(value, p.addTree(entries))
	return p.appendGap(value)
}

func (p *padder) addFreelist() uint64 {
	var free []uint64
	for range 3 {
		free = append(free, uint64(len(p.file)/pageSize))
		p.file = append(p.file, make([]byte, pageSize)...)
	}
	if p.backwards {
		slices.Reverse(free)
	}
	list := pageHeader(freelistFlag, len(free))
	for _, id := range free {
		list = order.AppendUint64(list, id)
	}
	return p.addPage(p.appendGap(list))
}

// The layout of a meta page.
const versionAt, rootAt, freelistAt, pagesAt, checksumAt = 20, 32, 48, 56, 72

// editMeta changes one of the two meta pages, and mends its checksum.
func editMeta(file []byte, id int, edit func(meta []byte)) {
	meta := file[id*pageSize:]
	edit(meta)
	sum := fnv.New64a()
	_, _ = sum.Write(meta[entriesAt:checksumAt]) // never fails
	order.PutUint64(meta[checksumAt:], sum.Sum64())
}

func (s specimen) padded(t *testing.T, way padding) []byte {
	p := &padder{padding: way, random: rand.New(rand.NewPCG(1, 0)), file: bytes.Clone(s.file[:2*pageSize])}
	var root uint64
	s.withBolt(t, func(tx *bbolt.Tx) error {
		root = p.addTree(p.entriesOf(tx.Cursor().Bucket()))
		return nil
	})
	freelist := p.addFreelist()
	for id := range 2 {
		editMeta(p.file, id, func(meta []byte) {
			order.PutUint64(meta[rootAt:], root)
			order.PutUint64(meta[freelistAt:], freelist)
			order.PutUint64(meta[pagesAt:], uint64(len(p.file)/pageSize))
		})
	}
	return p.file
}

func TestPagesThatArePaddedDifferentlyAreSound(t *testing.T) {
	t.Parallel()
	ways := []padding{{gap: 8}, {gap: 3, noise: true}, {gap: 40, noise: true}, {backwards: true}, {sparePages: 1}, {gap: 24, noise: true, backwards: true, sparePages: 2}}
	for _, s := range specimens(t) {
		for _, way := range ways {
			t.Run(fmt.Sprintf("%s/%+v", s.name, way), func(t *testing.T) {
				padded := s
				padded.file = s.padded(t, way)
				padded.withBolt(t, func(tx *bbolt.Tx) (err error) {
					for problem := range tx.Check() {
						err = errors.Join(err, problem)
					}
					return err
				})

				w := s.plant(t, padded.file)
				_, err := bolt.Check(w.Ctx, s.path(w))
				w.Must(err)
				w.Must(errors.Join(s.probe(w)))
				// The store has been written to, so it now has pages of both sorts.
				_, err = bolt.Check(w.Ctx, s.path(w))
				w.Must(err)
			})
		}
	}
}

// What a lowered count leaves behind looks like padding, and bbolt would overlook that row.
func TestAPageWithMoreEntriesThanItCountsIsDamaged(t *testing.T) {
	t.Parallel()
	for _, s := range specimens(t) {
		pages, _ := s.pages(t)
		for id, kind := range pages {
			if kind != "leaf" {
				continue
			}
			t.Run(fmt.Sprint(s.name, "/page ", id), func(t *testing.T) {
				file := bytes.Clone(s.file)
				count := file[id*pageSize+countAt:]
				order.PutUint16(count, order.Uint16(count)-1)
				wantRefusal(t, s, file, handoff.ErrDamaged)
			})
		}
	}
}

func TestAFileFromANewerBoltIsUnsupportedAndNotDamaged(t *testing.T) {
	t.Parallel()
	raise := func(meta []byte) { order.PutUint32(meta[versionAt:], 3) }
	edits := map[string]func(file []byte){
		"both meta pages":      func(file []byte) { editMeta(file, 0, raise); editMeta(file, 1, raise) },
		"only the second":      func(file []byte) { editMeta(file, 1, raise) },
		"with other checksums": func(file []byte) { raise(file); raise(file[pageSize:]) },
	}
	for _, s := range specimens(t) {
		for name, edit := range edits {
			t.Run(s.name+"/"+name, func(t *testing.T) {
				file := bytes.Clone(s.file)
				edit(file)
				wantRefusal(t, s, file, errors.ErrUnsupported)
				if openErr, _ := s.probe(s.plant(t, file)); errors.Is(openErr, handoff.ErrDamaged) {
					t.Fatalf("Open gave %v", openErr)
				}
			})
		}
	}
}
