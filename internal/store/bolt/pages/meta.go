// Package pages holds all that the library knows of bbolt's private file format, version 2.
//
// bbolt trusts the shape of each page. With one wrong bit there it can overlook rows,
// loop for ever, or take all memory. So the pages are verified here, with plain reads.
package pages

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"os"
	"slices"
)

// Damage says what is wrong with a file.
type Damage string

func (d Damage) Error() string { return string(d) }

// Damagef formats a [Damage].
func Damagef(format string, args ...any) error { return Damage(fmt.Sprintf(format, args...)) }

// bbolt writes numbers in the byte order of the machine.
var order = binary.NativeEndian

// The layout of the two meta pages with which a file starts.
const (
	metaMagicAt    = headerSize
	metaVersionAt  = headerSize + 4
	metaPageSizeAt = headerSize + 8
	metaRootAt     = headerSize + 16
	metaFreelistAt = headerSize + 32
	metaPagesAt    = headerSize + 40
	metaCommitAt   = headerSize + 48
	metaChecksumAt = headerSize + 56
	metaSize       = headerSize + 64

	magic   = 0xed0cdaed
	version = 2
)

// bbolt starts a file with four pages. Their size is that of the system that
// made it, or the app's choice.
const (
	fewestPages = 4
	// SmallestSize is the least size of a page.
	SmallestSize = 1024
)

// A meta is the start of a meta page.
type meta [metaSize]byte

// readMeta returns zeros for what the file lacks.
func readMeta(file io.ReaderAt, at int64) (m meta) {
	_, _ = file.ReadAt(m[:], at)
	return m
}

func (m *meta) isWhole() bool {
	sum := fnv.New64a()
	_, _ = sum.Write(m[headerSize:metaChecksumAt]) // never fails
	return order.Uint64(m[metaChecksumAt:]) == sum.Sum64()
}

func (m *meta) pageSize() int64 { return int64(order.Uint32(m[metaPageSizeAt:])) }

func (m *meta) version() uint32 {
	if order.Uint32(m[metaMagicAt:]) != magic {
		return 0
	}
	return order.Uint32(m[metaVersionAt:])
}

// CheckStart reports a file of that size which is too short to be a database, or
// which a newer bbolt has written. The error for that is [errors.ErrUnsupported].
func CheckStart(file io.ReaderAt, size int64) error {
	first := readMeta(file, 0)
	second := readMeta(file, max(first.pageSize(), SmallestSize))
	// Damage can change one version. It neither changes both alike nor mends the checksum.
	for _, m := range []meta{first, second} {
		believable := m.isWhole() || first.version() == second.version()
		if m.version() > version && believable {
			return fmt.Errorf("it has bbolt's file version %d and this program knows only %d, so use a newer version: %w",
				m.version(), version, errors.ErrUnsupported)
		}
	}
	pageSize := int64(SmallestSize)
	if first.isWhole() {
		pageSize = first.pageSize()
	}
	if size < fewestPages*pageSize {
		return Damagef("it is only %d bytes long", size)
	}
	return nil
}

// NoFreelist stands for a list of free pages that the file does not keep, or that is not known.
const NoFreelist = math.MaxUint64

// A Snapshot is the file as one commit has left it. Its pages stay as they are only
// while a transaction has it open, or nothing is written.
type Snapshot struct {
	Commit   int
	PageSize int
	Pages    uint64 // how many there are
	Root     uint64 // the page at the top of the tree
	Freelist uint64 // the first page of the list of free pages

	metaAt int64
}

// Snapshots returns the commits whose meta pages are whole, newest first. A commit
// is among them until the one after next begins to overwrite its meta page.
func Snapshots(file io.ReaderAt, pageSize int) (snapshots []Snapshot) {
	for _, at := range []int64{0, int64(pageSize)} {
		m := readMeta(file, at)
		if !m.isWhole() {
			continue
		}
		snapshots = append(snapshots, Snapshot{
			Commit:   int(order.Uint64(m[metaCommitAt:])),
			PageSize: pageSize,
			Pages:    order.Uint64(m[metaPagesAt:]),
			Root:     order.Uint64(m[metaRootAt:]),
			Freelist: order.Uint64(m[metaFreelistAt:]),
			metaAt:   at,
		})
	}
	slices.SortFunc(snapshots, func(a, b Snapshot) int { return cmp.Compare(b.Commit, a.Commit) })
	return snapshots
}

// Find returns one of the [Snapshots].
func Find(file io.ReaderAt, pageSize, commit int) (snapshot Snapshot, found bool) {
	for _, snapshot := range Snapshots(file, pageSize) {
		if snapshot.Commit == commit {
			return snapshot, true
		}
	}
	return Snapshot{}, false
}

// RewriteMeta writes the snapshot's meta page again as it is, so that the next sync
// takes it along. That is harmless even if the write is torn.
func (s Snapshot) RewriteMeta(file *os.File) error {
	page := make([]byte, s.PageSize)
	if _, err := file.ReadAt(page, s.metaAt); err != nil {
		return err
	}
	_, err := file.WriteAt(page, s.metaAt)
	return err
}
