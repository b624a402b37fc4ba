package script

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/cborjson"
	"github.com/localhandoff/handoff/cmd/handoffctl/internal/safetext"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/wire"
)

const tooMuch = "the command's output does not fit in a result of 1 MiB, and was thrown away"

// output keeps what a command prints. It takes in the excess too, since a
// command that is cut off may leave its work half done.
type output struct{ text []byte }

func (o *output) Write(p []byte) (int, error) {
	o.text = append(o.text, p[:min(len(p), wire.MaxBody+1-len(o.text))]...)
	return len(p), nil
}

// result cannot fail: the command has had its effect, and an error would run it
// again. Output that does not suit the format is kept whole, and log is told why.
func (o *output) result(format Format, log io.Writer) cbor.RawMessage {
	if len(o.text) > wire.MaxBody {
		return tooMuchResult(log)
	}
	value, err := format.parse(o.text)
	if err != nil {
		fmt.Fprintln(log, "handoffctl: the command's output is passed on unparsed:", safetext.Escape(err.Error()))
		value = textOrBytes(o.text)
	}
	if value == nil {
		return nil
	}
	body, err := wire.Marshal(value, wire.MaxBody)
	if err != nil {
		return tooMuchResult(log)
	}
	return body
}

func tooMuchResult(log io.Writer) cbor.RawMessage {
	fmt.Fprintln(log, "handoffctl:", tooMuch)
	body, _ := wire.Marshal(tooMuch, wire.MaxBody)
	return body
}

// reason is the best account that a command has given of itself.
func (o *output) reason(lastError string, exit error) string {
	return cmp.Or(string(bytes.TrimSpace(o.text)), lastError, exit.Error())
}

func (o *output) rejection(lastError string, exit error) error {
	var said struct {
		Code    string `cbor:"code"`
		Message string `cbor:"message"`
	}
	if body, err := cborjson.Read(bytes.NewReader(o.text)); err == nil && wire.Unmarshal(body, &said) == nil && said.Code != "" {
		return handoff.Reject(said.Code, said.Message)
	}
	return handoff.Reject("refused", o.reason(lastError, exit))
}

// A relay passes on a command's standard error by lines, which may quote a payload.
type relay struct {
	to   io.Writer
	line []byte
	last string // the latest line that is not blank
}

func (r *relay) Write(p []byte) (int, error) {
	for _, b := range p {
		if len(r.line) >= wire.MaxMessage && utf8.RuneStart(b) || len(r.line) >= wire.MaxMessage+utf8.UTFMax {
			r.flush()
		}
		r.line = append(r.line, b)
		if b == '\n' {
			r.flush()
		}
	}
	return len(p), nil
}

func (r *relay) flush() {
	if len(r.line) == 0 {
		return
	}
	text := strings.TrimRight(string(r.line), "\r\n")
	r.line, r.last = r.line[:0], cmp.Or(strings.TrimSpace(text), r.last)
	fmt.Fprintln(r.to, safetext.Escape(text))
}
