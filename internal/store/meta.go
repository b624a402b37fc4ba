package store

import (
	"encoding/binary"
	"hash/fnv"
	"io"
)

// The layout of the two meta pages with which a file of bbolt's format 2 starts.
const (
	metaPageSizeAt = pageHeaderSize + 8
	metaFreelistAt = pageHeaderSize + 32
	metaTxIDAt     = pageHeaderSize + 48
	metaChecksumAt = pageHeaderSize + 56
	metaSize       = pageHeaderSize + 64
)

// bbolt starts a file with four pages. Their size is that of the system that
// made it, or the app's choice.
const (
	fewestPages  = 4
	smallestPage = 1024
)

// readMeta returns the first size bytes of a meta page, or nil unless it is whole.
func readMeta(file io.ReaderAt, at int64, size int) []byte {
	meta := make([]byte, size)
	if _, err := file.ReadAt(meta, at); err != nil {
		return nil
	}
	sum := fnv.New64a()
	_, _ = sum.Write(meta[pageHeaderSize:metaChecksumAt]) // never fails
	if binary.NativeEndian.Uint64(meta[metaChecksumAt:]) != sum.Sum64() {
		return nil
	}
	return meta
}

// findMeta returns the meta page of a commit, and where it is. It returns nil once
// the commit after next has begun to overwrite that page.
func findMeta(file io.ReaderAt, pageSize, commit int) (meta []byte, at int64) {
	for _, at := range []int64{0, int64(pageSize)} {
		meta := readMeta(file, at, pageSize)
		if meta != nil && int(binary.NativeEndian.Uint64(meta[metaTxIDAt:])) == commit {
			return meta, at
		}
	}
	return nil, 0
}

// leastSize returns the size below which the file cannot be a whole database.
func leastSize(file io.ReaderAt) int64 {
	meta := readMeta(file, 0, metaSize)
	if meta == nil {
		return fewestPages * smallestPage
	}
	return fewestPages * int64(binary.NativeEndian.Uint32(meta[metaPageSizeAt:]))
}
