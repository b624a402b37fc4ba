package script

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/cborjson"
)

// A Format says what a command's output is. It is the value of a flag.
type Format string

// The formats.
const (
	Auto  Format = "auto" // JSON if that loses nothing, or else text or bytes
	Text  Format = "text"
	JSON  Format = "json"
	Bytes Format = "bytes"
)

// Formats holds the names of the formats.
var Formats = []string{string(Auto), string(Text), string(JSON), string(Bytes)}

// Set takes the name of a format.
func (f *Format) Set(name string) error {
	if !slices.Contains(Formats, name) {
		return fmt.Errorf("give one of %s", strings.Join(Formats, ", "))
	}
	*f = Format(name)
	return nil
}

func (f *Format) String() string { return string(*f) }

// Type is the word for the flag's value in help.
func (*Format) Type() string { return "format" }

// parse returns the value that output stands for, or nil for none.
func (f *Format) parse(output []byte) (any, error) {
	switch {
	case *f == Bytes:
		return append([]byte{}, output...), nil // a nil slice would be null
	case *f == Text && !utf8.Valid(output):
		return nil, errors.New("it is not UTF-8")
	case *f == Text:
		return textOrBytes(output), nil
	case len(bytes.TrimSpace(output)) == 0:
		return nil, nil
	case *f == JSON:
		return cborjson.Read(bytes.NewReader(output))
	}
	body, err := cborjson.ReadExact(bytes.NewReader(output))
	if _, inexact := errors.AsType[cborjson.InexactError](err); inexact {
		return nil, fmt.Errorf("%w; say what the output is with --output text or --output json", err)
	}
	if err != nil {
		return textOrBytes(output), nil
	}
	return body, nil
}

// textOrBytes leaves out the line ends after text, as a shell's $(...) does.
func textOrBytes(output []byte) any {
	if utf8.Valid(output) {
		return strings.TrimRight(string(output), "\r\n")
	}
	return output
}
