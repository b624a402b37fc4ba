// Package null recognises the CBOR items that stand for no value.
package null

// Byte is the encoding of null.
const Byte = 0xf6

const cborUndefined = 0xf7

// Is reports whether data is null or undefined.
func Is(data []byte) bool {
	return len(data) == 1 && (data[0] == Byte || data[0] == cborUndefined)
}
