package wire

// An item is one well-formed CBOR value inside a frame, or nil if absent.
type item []byte

const (
	majorUint     = 0
	majorNegative = 1
	majorBytes    = 2
	majorText     = 3
	majorArray    = 4
	majorMap      = 5
	majorTag      = 6
	majorSimple   = 7 // also floats

	tagEpochTime  = 1
	tagUint8Array = 64
	tagMagic      = 55799

	cborFalse     = 0xf4
	cborTrue      = 0xf5
	cborNull      = 0xf6
	cborUndefined = 0xf7
	cborFloat16   = 0xf9
	cborFloat32   = 0xfa
	cborFloat64   = 0xfb
	cborBreak     = 0xff
)

// isNull reports whether data is null or undefined, which both stand for no value.
func isNull(data []byte) bool {
	return len(data) == 1 && (data[0] == cborNull || data[0] == cborUndefined)
}

// UnmarshalCBOR keeps data, which is part of the frame, so that a payload is not copied.
func (it *item) UnmarshalCBOR(data []byte) error {
	if !isNull(data) {
		*it = data
	}
	return nil
}

func (it item) major() byte { return it[0] >> 5 }

func (it item) indefinite() bool { return it[0]&31 == 31 }

// head splits an item of definite length into its argument and what follows.
func (it item) head() (argument uint64, rest item) {
	info := it[0] & 31
	if info < 24 {
		return uint64(info), it[1:]
	}
	end := 1 + 1<<(info-24)
	for _, b := range it[1:end] {
		argument = argument<<8 | uint64(b)
	}
	return argument, it[end:]
}

// content returns the bytes of a byte or text string.
func (it item) content() ([]byte, bool) {
	if !it.indefinite() {
		_, rest := it.head()
		return rest[:len(rest):len(rest)], true
	}
	if it.major() == majorText {
		var s string
		err := messageDecoder.Unmarshal(it, &s)
		return []byte(s), err == nil
	}
	b := []byte{}
	err := messageDecoder.Unmarshal(it, &b)
	return b, err == nil
}
