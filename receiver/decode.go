package receiver

import (
	"context"
	"errors"
	"slices"

	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
)

// Decoding can take long and can run the app's code, so it never holds the write lock.

// decodeAhead decodes the payloads that the rules are likely to ask for. It stops at a
// suspect, which is decoded only when they do ask: if that kills the process again,
// those before it have their answers.
func (s *stream) decodeAhead(ctx context.Context) {
	var wanted []*request
	for ; s.examined < len(s.queue) && !s.queue[s.examined].suspect; s.examined++ {
		r := &s.queue[s.examined]
		if r.op == nil || r.decoded {
			continue
		}
		facts := s.factsOf(r)
		if rules.WouldDecode(&facts) {
			wanted = append(wanted, r)
		}
	}
	s.decode(s.withoutRepeats(ctx, wanted))
}

// withoutRepeats leaves out the operations that have a result already. The marks have
// done so for those with stamps, so it looks up only the others.
func (s *stream) withoutRepeats(ctx context.Context, requests []*request) []*request {
	hasNoStamp := func(r *request) bool { return r.op.Stamp == 0 }
	if !slices.ContainsFunc(requests, hasNoStamp) {
		return requests
	}
	err := s.inbox.store.Read(ctx, func(tx store.InboxTx) error {
		requests = slices.DeleteFunc(requests, func(r *request) bool {
			if !hasNoStamp(r) {
				return false
			}
			record := tx.Record(s.keyOf(r.op.ID))
			return record.HasResult()
		})
		return nil
	})
	if err != nil {
		return nil // the transaction that follows reports it
	}
	return requests
}

// decode gives each request its invocation, or else what is wrong with it.
func (s *stream) decode(requests []*request) {
	for len(requests) > 0 {
		panicked := callback.Run(func() {
			inAppCode(func() {
				for ; len(requests) > 0; requests = requests[1:] {
					s.decodeOne(requests[0])
				}
			})
		})
		switch {
		case panicked == nil:
			return
		case panicked.Goexit:
			requests[0].verdict = new(verdictOfPanic(panicked))
			requests[0].stage = failureDue
		default:
			requests[0].badPayload = panicked
		}
		requests = requests[1:]
	}
}

func (s *stream) decodeOne(r *request) {
	entered := s.inbox.deaths.Enter(r.deathKey)
	defer entered.Leave()
	r.decoded = true
	invoke, err := r.handler.decode(r.op.Payload)
	if err != nil {
		r.badPayload = errors.New(err.Error()) // inside the guard, since it runs the error's methods
		return
	}
	r.invoke = invoke
}
