package receiver

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/fault"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// verdictOf reads what a handler has returned. It runs the methods of the result
// and the error, so it belongs inside the guard that the handler ran in.
func verdictOf[R any](result R, err error) rules.Verdict {
	if err != nil {
		return verdictOfError(err)
	}
	body, err := wire.Marshal(result, wire.MaxBody)
	if err != nil {
		return rules.Verdict{Ending: rules.Bug, Message: "the handler's result: " + err.Error()}
	}
	return rules.Verdict{Ending: rules.Succeeded, Body: body}
}

// verdictOfError takes a Retry or Rejection for the handler's own only if it has no
// ID. One that has is another operation's answer.
func verdictOfError(err error) rules.Verdict {
	if value := reflect.ValueOf(err); value.Kind() == reflect.Pointer && value.IsNil() {
		return rules.Verdict{Ending: rules.Bug, Message: fmt.Sprintf("the handler's error is a nil %T; return a plain nil for success", err)}
	}
	if later, found := fault.Find(err, func(e *handoff.RetryError) bool { return e.ID == "" }); found {
		verdict := rules.Verdict{Ending: rules.AskedRetry, Wait: later.After}
		if later.Cause != nil {
			verdict.Message = later.Cause.Error()
		}
		return verdict
	}
	if rejection, found := fault.Find(err, func(e *handoff.Rejection) bool { return e.ID == "" }); found {
		return rules.Verdict{Ending: rules.Rejected, Code: rejection.Code, Message: rejection.Message}
	}
	// Another operation's final answer stays as it is, whatever fault its message quotes.
	if !isFinalAnswer(err) && fault.IsShortage(err) {
		return rules.Verdict{Ending: rules.Shortage, Message: err.Error()}
	}
	return rules.Verdict{Ending: rules.Failed, Message: err.Error()}
}

func isFinalAnswer(err error) bool {
	_, rejected := errors.AsType[*handoff.Rejection](err)
	return rejected || errors.Is(err, handoff.ErrForgotten)
}

func verdictOfPanic(p *callback.Panic) rules.Verdict {
	return rules.Verdict{Ending: rules.Bug, Message: p.Error(), Stack: p.Stack}
}
