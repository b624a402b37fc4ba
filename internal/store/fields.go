package store

import "encoding/binary"

// MaxUintSize is the most that a number, or the length before a string, takes in a row.
const MaxUintSize = binary.MaxVarintLen64

// AppendUints adds numbers to a row.
func AppendUints(row []byte, values ...uint64) []byte {
	for _, v := range values {
		row = binary.AppendUvarint(row, v)
	}
	return row
}

// AppendOptional adds a number that may be absent to a row.
func AppendOptional(row []byte, v *uint64) []byte {
	if v == nil {
		return append(row, 0)
	}
	return binary.AppendUvarint(row, *v+1)
}

// AppendBool adds a flag to a row.
func AppendBool(row []byte, v bool) []byte {
	if v {
		return append(row, 1)
	}
	return append(row, 0)
}

// AppendBytes adds a string to a row, after its length.
func AppendBytes[T string | []byte](row []byte, s T) []byte {
	return append(binary.AppendUvarint(row, uint64(len(s))), s...)
}

// Fields reads a row in the order in which it was written. A row that ends
// early is [Damage].
type Fields struct{ rest []byte }

// Read returns the fields of row.
func Read(row []byte) *Fields { return &Fields{row} }

// Uint reads a number.
func (f *Fields) Uint() uint64 {
	v, n := binary.Uvarint(f.rest)
	if n <= 0 {
		Damage("a row holds a bad number")
	}
	f.rest = f.rest[n:]
	return v
}

// Optional reads a number that may be absent.
func (f *Fields) Optional() *uint64 {
	if v := f.Uint(); v > 0 {
		return new(v - 1)
	}
	return nil
}

// Bool reads a flag.
func (f *Fields) Bool() bool { return f.Uint() != 0 }

// Bytes reads a string, which shares memory with the row.
func (f *Fields) Bytes() []byte { return f.Fixed(f.Uint()) }

// Text reads a string, and copies it.
func (f *Fields) Text() string { return string(f.Bytes()) }

// Fixed reads n bytes that have no length before them.
func (f *Fields) Fixed(n uint64) []byte {
	if n > uint64(len(f.rest)) {
		Damage("a row ends early")
	}
	b := f.rest[:n:n]
	f.rest = f.rest[n:]
	return b
}

// More reports whether any field is left.
func (f *Fields) More() bool { return len(f.rest) > 0 }
