package receiver

import (
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// logNotice tells the app's developer what is notable in a decision. verdict is nil
// if no handler was called.
func (s *stream) logNotice(op *wire.Op, decision *rules.Decision, verdict *rules.Verdict) {
	switch decision.Notice {
	case rules.NoNotice:
	case rules.AppsDisagree: // without the message, which could quote the payload
		s.logFor(op).Warn("refused an operation", "code", decision.Answer.Code)
	case rules.KeepsDying:
		s.logFor(op).Error("ending an operation, because the process keeps dying in its handler")
	case rules.SystemIsShort:
		s.logFor(op).Warn("a handler met a fault that should pass", "error", verdict.Message)
	case rules.HandlerHasFailed:
		log := s.logFor(op).With("error", verdict.Message)
		if verdict.Stack != "" {
			log = log.With("stack", verdict.Stack)
		}
		log.Error("a handler failed")
	}
}

// logStuckHandler logs a handler that holds the write lock and may never return.
func (in *inbox) logStuckHandler() {
	if op := in.handling.Load(); op != nil {
		in.log.Warn("a handler is still holding the store; is it waiting for a transaction or a result?", "kind", op.Kind, "id", op.ID)
	}
}
