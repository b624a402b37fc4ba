package receiver

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/files"
)

// A verdict is how one call of a handler ended. It holds only plain values, since
// the methods of a handler's error are the app's code too, and may do anything.
type verdict struct {
	ending  ending
	body    []byte        // of a success
	code    string        // of a rejection
	message string        // of anything but a success
	wait    time.Duration // that the handler asked for
	stack   string        // of a panic
}

type ending int

const (
	notCalled ending = iota
	succeeded
	refused      // by its own Reject, so it had no effect
	putOff       // by its own Retry, so it had no effect
	passingFault // the system lacks something for now
	failed       // with any other error
	buggy        // no waiting mends it: a panic, or a result that cannot be sent
)

// verdictOf reads a handler's error. It runs the error's methods, so it belongs
// inside the guard that the handler ran in.
func verdictOf(err error) verdict {
	if value := reflect.ValueOf(err); value.Kind() == reflect.Pointer && value.IsNil() {
		return verdict{ending: buggy, message: fmt.Sprintf("the handler's error is a nil %T; return a plain nil for success", err)}
	}
	if later, found := findError(err, func(e *handoff.RetryError) bool { return e.ID == "" }); found {
		v := verdict{ending: putOff, wait: later.After}
		if later.Cause != nil {
			v.message = later.Cause.Error()
		}
		return v
	}
	if refusal, found := findError(err, func(e *handoff.Rejection) bool { return e.ID == "" }); found {
		return verdict{ending: refused, code: refusal.Code, message: refusal.Message}
	}
	if willPass(err) {
		return verdict{ending: passingFault, message: err.Error()}
	}
	return verdict{ending: failed, message: err.Error()}
}

func willPass(err error) bool {
	// Another operation's final answer stays as it is, whatever fault its message quotes.
	if _, rejected := errors.AsType[*handoff.Rejection](err); rejected || errors.Is(err, handoff.ErrForgotten) {
		return false
	}
	_, sqlite := findError(err, isSQLiteShortage)
	return sqlite || files.IsShortage(err)
}

func verdictOfPanic(p *callback.Panic) verdict {
	return verdict{ending: buggy, message: p.Error(), stack: p.Stack}
}

// findError is like [errors.AsType], but looks on past the errors that are not wanted.
func findError[E error](err error, wanted func(E) bool) (match E, found bool) {
	match, found = errors.AsType[E](err)
	if !found || wanted(match) {
		return match, found
	}
	var causes []error
	switch wrapper := err.(type) { //nolint:errorlint // this is the unwrapping
	case interface{ Unwrap() error }:
		causes = []error{wrapper.Unwrap()}
	case interface{ Unwrap() []error }:
		causes = wrapper.Unwrap()
	}
	for _, cause := range causes {
		if match, found = findError(cause, wanted); found {
			return match, true
		}
	}
	return match, false
}
