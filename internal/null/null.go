// Package null recognises the CBOR items that stand for no value.
package null

const (
	cborNull      = 0xf6
	cborUndefined = 0xf7
)

// Is reports whether data is null or undefined.
func Is(data []byte) bool {
	return len(data) == 1 && (data[0] == cborNull || data[0] == cborUndefined)
}
