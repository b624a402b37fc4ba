package rules_test

import (
	"errors"
	"reflect"
	"testing"
	"time"

	_ "github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

// noon is the time at which every test starts.
var noon = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

// equal fails the test unless got and want are deeply equal.
func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// codeOf returns the code that the peer would be sent for err, or "" if err is nil.
func codeOf(err error) string {
	if err == nil {
		return ""
	}
	if fault, isFault := errors.AsType[*wire.Error](err); isFault {
		return fault.Code
	}
	return notSentBack
}

const notSentBack = "an error that is not for the peer"
