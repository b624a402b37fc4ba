package cborjson

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
)

func TestOnlyBadUTF16IsRefusedWhereverReadsEnd(t *testing.T) {
	// This is longer than the decoder's buffer.
	text := strings.Repeat("a\ufffd😀\ufdff\n", 700)
	units := utf16.Encode([]rune("\ufeff" + text))
	readers := []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		for _, reader := range readers {
			decode := func(units []uint16) (string, error) {
				data, _ := binary.Append(nil, order, units)
				got, err := io.ReadAll(decoded(reader(strings.NewReader(string(data)))))
				return string(got), err
			}
			if got, err := decode(units); err != nil || got != text {
				t.Errorf("%v: good text is changed or refused: %v", order, err)
			}
			for _, line := range []int{0, 1, 341, 342, 700} {
				for _, lone := range []uint16{0xd800, 0xdfff} {
					got, err := decode(slices.Insert(slices.Clone(units), 1+6*line, lone))
					if !errors.Is(err, errBadUTF16) || strings.Count(got, "\n") != line {
						t.Errorf("%v: %x after %d lines gives %d lines and %v", order, lone, line, strings.Count(got, "\n"), err)
					}
				}
			}
		}
	}
	if got, err := io.ReadAll(decoded(strings.NewReader(text))); err != nil || string(got) != text {
		t.Errorf("UTF-8 is changed or refused: %v", err)
	}
}
