package bolt

import (
	"reflect"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/wire"
)

func TestAStoredAnswerComesBackAsItWas(t *testing.T) {
	for _, want := range []wire.Result{
		{Status: wire.Accepted, Body: make([]byte, wire.MaxBody), Version: new(uint64(wire.MaxInt))},
		{Status: wire.Rejected, Code: strings.Repeat("c", wire.MaxText), Message: strings.Repeat("m", wire.MaxMessage), Version: new(uint64(0))},
		{Status: wire.Mismatch},
		{Status: wire.Forgotten, Code: "failed"},
	} {
		row := appendResult(nil, &want)
		if len(row) > resultSize(&want) {
			t.Errorf("%s takes %d bytes, and resultSize says %d", want.Status, len(row), resultSize(&want))
		}
		got := (&fields{row}).result()
		got.Body = cloneOrNil(got.Body)
		clear(row) // only the body may share memory with it
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s came back as %s, with the code %.20q and a body of %d bytes", want.Status, got.Status, got.Code, len(got.Body))
		}
	}
}
