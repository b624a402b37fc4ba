package bolt

import (
	"encoding/binary"
	"slices"

	"github.com/localhandoff/handoff/wire"
)

// maxUintSize is the most that a number, or the length before a string, takes in a row.
const maxUintSize = binary.MaxVarintLen64

func appendUints(row []byte, values ...uint64) []byte {
	for _, v := range values {
		row = binary.AppendUvarint(row, v)
	}
	return row
}

// appendOptional adds a number that may be absent.
func appendOptional(row []byte, v *uint64) []byte {
	if v == nil {
		return append(row, 0)
	}
	return binary.AppendUvarint(row, *v+1)
}

func appendBool(row []byte, v bool) []byte {
	if v {
		return append(row, 1)
	}
	return append(row, 0)
}

// appendBytes adds a string, after its length.
func appendBytes[T string | []byte](row []byte, s T) []byte {
	row = binary.AppendUvarint(row, uint64(len(s)))
	return append(row, s...)
}

// statuses are stored by their index.
var statuses = []wire.Status{wire.Accepted, wire.Rejected, wire.Mismatch, wire.Forgotten}

// resultSize is the most that appendResult adds.
func resultSize(r *wire.Result) int {
	return 2*maxUintSize + len(r.Body) + len(r.Code) + len(r.Message)
}

// appendResult adds a final answer, without its ID.
func appendResult(row []byte, r *wire.Result) []byte {
	row = appendUints(row, uint64(slices.Index(statuses, r.Status)))
	row = appendOptional(row, r.Version)
	row = appendBytes(row, r.Body)
	row = appendBytes(row, r.Code)
	return appendBytes(row, r.Message)
}

// fields reads a row in the order in which it was written. A row that ends early is damaged.
type fields struct{ rest []byte }

func (f *fields) uint() uint64 {
	v, n := binary.Uvarint(f.rest)
	if n <= 0 {
		abortDamaged("a row holds a bad number")
	}
	f.rest = f.rest[n:]
	return v
}

func (f *fields) optional() *uint64 {
	if v := f.uint(); v > 0 {
		return new(v - 1)
	}
	return nil
}

func (f *fields) bool() bool { return f.uint() != 0 }

// bytes shares memory with the row.
func (f *fields) bytes() []byte { return f.fixed(f.uint()) }

func (f *fields) text() string { return string(f.bytes()) }

// fixed reads n bytes that have no length before them.
func (f *fields) fixed(n uint64) []byte {
	if n > uint64(len(f.rest)) {
		abortDamaged("a row ends early")
	}
	b := f.rest[:n:n]
	f.rest = f.rest[n:]
	return b
}

// result has a body that shares memory with the row.
func (f *fields) result() wire.Result {
	status := f.uint()
	if status >= uint64(len(statuses)) {
		abortDamaged("a row holds the status %d", status)
	}
	return wire.Result{Status: statuses[status], Version: f.optional(), Body: f.bytes(), Code: f.text(), Message: f.text()}
}

// more reports whether any field is left.
func (f *fields) more() bool { return len(f.rest) > 0 }
