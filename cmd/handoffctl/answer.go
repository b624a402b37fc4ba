package main

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

// pending stands for all the statuses that an outbox does not store.
const pending wire.Status = "pending"

// An answer is what became of an operation, as it is printed.
type answer struct {
	Line       int             `json:"line,omitempty"`
	ID         handoff.ID      `json:"id"`
	Status     wire.Status     `json:"status"`
	Result     json.RawMessage `json:"result,omitempty"`
	Diagnostic string          `json:"result_diag,omitempty"`
	Code       string          `json:"code,omitempty"`
	Message    string          `json:"message,omitempty"`
	Version    *uint64         `json:"version,omitempty"`

	ReceiverLostWork bool `json:"receiver_lost_work,omitempty"` // earlier operations, not always this one
}

func answerOfEntry(e sender.Entry) answer {
	ans := answer{ID: e.ID}
	if e.Version != 0 {
		ans.Version = new(e.Version)
	}
	switch rejection, rejected := errors.AsType[*handoff.Rejection](e.Err); {
	case e.Err == nil:
		ans.accept(e.Result)
	case rejected:
		ans.Status, ans.Code, ans.Message = wire.Rejected, rejection.Code, rejection.Message
		if rejection.Code == handoff.CodePreconditionFailed {
			ans.Version = new(rejection.Version) // which may be 0
		}
	case errors.Is(e.Err, handoff.ErrMismatch):
		ans.Status, ans.Message = wire.Mismatch, handoff.ErrMismatch.Error()
	case errors.Is(e.Err, handoff.ErrForgotten):
		ans.Status, ans.Message = wire.Forgotten, e.Err.Error()
	default:
		ans.Status = pending
	}
	return ans
}

func answerOfResult(r *wire.Result) answer {
	ans := answer{ID: handoff.ID(r.ID), Status: r.Status, Code: r.Code, Message: r.Message, Version: r.Version}
	if r.Status == wire.Accepted {
		ans.accept(r.Body)
	}
	return ans
}

func (ans *answer) accept(body []byte) {
	ans.Status, ans.Result = wire.Accepted, json.RawMessage("null")
	if len(body) > 0 {
		ans.Result, ans.Diagnostic = render(body)
	}
}

func (ans answer) result() string { return string(ans.Result) + ans.Diagnostic }

// reason is the code and the message.
func (ans answer) reason() string { return joinSome(": ", ans.Code, ans.Message) }

func joinSome(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

// A tally counts answers.
type tally struct{ accepted, refused, pending int }

func (t *tally) add(status wire.Status) {
	switch {
	case status == wire.Accepted:
		t.accepted++
	case status.Final():
		t.refused++
	default:
		t.pending++
	}
}

// status puts a refusal first, since waiting longer will not mend it.
func (t tally) status() int {
	switch {
	case t.refused > 0:
		return exitRefused
	case t.pending > 0:
		return exitPending
	}
	return 0
}
