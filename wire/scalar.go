package wire

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"
)

// These functions write the core deterministic encoding of RFC 8949, section 4.2.1.

func appendHead(out []byte, major byte, argument uint64) []byte {
	first := major << 5
	switch {
	case argument < 24:
		return append(out, first|byte(argument))
	case argument <= math.MaxUint8:
		return append(out, first|24, byte(argument))
	case argument <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(out, first|25), uint16(argument))
	case argument <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(out, first|26), uint32(argument))
	}
	return binary.BigEndian.AppendUint64(append(out, first|27), argument)
}

func appendBool(out []byte, b bool) []byte {
	if b {
		return append(out, cborTrue)
	}
	return append(out, cborFalse)
}

func appendInt(out []byte, n int64) []byte {
	if n < 0 {
		return appendHead(out, majorNegative, uint64(-1-n))
	}
	return appendHead(out, majorUint, uint64(n))
}

func appendString[S string | []byte](out []byte, major byte, s S) []byte {
	return append(appendHead(out, major, uint64(len(s))), s...)
}

// appendFloat uses the shortest of the three sizes that holds x exactly.
func appendFloat(out []byte, x float64) []byte {
	if float64(float32(x)) != x && !math.IsNaN(x) {
		return binary.BigEndian.AppendUint64(append(out, cborFloat64), math.Float64bits(x))
	}
	if half, exact := toFloat16(x); exact {
		return binary.BigEndian.AppendUint16(append(out, cborFloat16), half)
	}
	return binary.BigEndian.AppendUint32(append(out, cborFloat32), math.Float32bits(float32(x)))
}

// toFloat16 converts to IEEE 754 half precision: a sign, 5 bits of exponent and 10 of fraction.
func toFloat16(x float64) (bits uint16, exact bool) {
	const nan, infinity, largest, smallestNormal = 0x7e00, 0x7c00, 65504, 0x1p-14
	sign := uint16(math.Float64bits(x)>>48) & 0x8000
	size := math.Abs(x)
	switch {
	case math.IsNaN(x):
		return nan, true
	case math.IsInf(x, 0):
		return sign | infinity, true
	case size > largest:
		return 0, false
	case size < smallestNormal:
		fraction := size * 0x1p24
		return sign | uint16(fraction), fraction == math.Trunc(fraction)
	}
	mantissa, exponent := math.Frexp(size) // 0.5 <= mantissa < 1
	fraction := (2*mantissa - 1) * 0x1p10
	return sign | uint16(exponent+14)<<10 | uint16(fraction), fraction == math.Trunc(fraction)
}

// appendTime writes RFC 3339 text, and refuses a time that this cannot express.
func appendTime(out []byte, t time.Time) ([]byte, error) {
	const day = 24 * 60 * 60
	if year := t.Year(); year < 0 || year > 9999 {
		return out, fmt.Errorf("the year %d is outside 0 to 9999: send such a time as a number", year)
	}
	_, offset := t.Zone()
	if offset%60 != 0 || offset <= -day || offset >= day {
		return out, fmt.Errorf("its zone's offset of %v is not whole minutes within a day: send the time's UTC()", time.Duration(offset)*time.Second)
	}
	var room [len(time.RFC3339Nano)]byte
	return appendString(out, majorText, t.AppendFormat(room[:0], time.RFC3339Nano)), nil
}
