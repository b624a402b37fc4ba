package cborjson

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var errBadUTF16 = errors.New("the UTF-16 text has a lone surrogate, or ends in the middle of a character")

// decoded follows a byte-order mark, and repairs nothing. Bad UTF-16 is an
// error, and bad UTF-8 is left for the parser to refuse.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, strictDecoder{unicode.BOMOverride(transform.Nop)})
}

// A strictDecoder fails where its decoder has put U+FFFD in place of bad input,
// which x/text has no option to forbid.
type strictDecoder struct{ transform.Transformer }

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = d.Transformer.Transform(dst, src, atEOF)
	text, source := dst[:nDst], src[:nSrc]
	if !bytes.Contains(text, []byte(string(utf8.RuneError))) || roundTrips(text, source) {
		return nDst, nSrc, err
	}
	// The lines before the fault are passed on, so that the error gets the right line number.
	good := 0
	for line := range bytes.Lines(text) {
		if !roundTrips(text[:good+len(line)], source) {
			break
		}
		good += len(line)
	}
	return good, nSrc, errBadUTF16
}

// markedEncodings are those that a byte-order mark can choose.
var markedEncodings = []encoding.Encoding{
	encoding.Nop,
	unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
}

// roundTrips reports whether encoding text again gives bytes of source. A real
// U+FFFD does that, and one that stands for bad input does not.
func roundTrips(text, source []byte) bool {
	return slices.ContainsFunc(markedEncodings, func(e encoding.Encoding) bool {
		again, err := e.NewEncoder().Bytes(text)
		return err == nil && bytes.Contains(source, again)
	})
}
