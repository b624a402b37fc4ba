package sender

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/wire"
)

func (c *connection) read(ctx context.Context) error {
	var results []*wire.Result
	allowed := time.Now()
	for noDrops := false; ; {
		result, err := c.readResult()
		if err == nil {
			if results = append(results, result); c.link.Ready() {
				continue
			}
		}
		// A drop file that outlived its answers could run again in a wiped receiver.
		if !noDrops && slices.ContainsFunc(results, func(r *wire.Result) bool { return r.Status.Final() }) {
			if err := c.clearDrops(ctx); err != nil {
				return err
			}
			noDrops = true
		}
		if err := errors.Join(c.take(results), err); err != nil {
			return err
		}
		clear(results)
		results = results[:0]
		// A receiver that works through a backlog may answer for long without reading.
		if time.Since(allowed) > time.Second {
			allowed = time.Now()
			c.link.Allow(patience)
		}
		for c.tooManyAnswers() {
			if !c.hasRoom.Wait(ctx) {
				return ctx.Err()
			}
		}
	}
}

func (s *Sender) tooManyAnswers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.answerBytes >= windowBytes
}

func (c *connection) readResult() (*wire.Result, error) {
	if _, err := c.link.Size(); err != nil {
		return nil, err
	}
	m, err := c.link.Read()
	if err != nil {
		return nil, err
	}
	result, ok := m.(*wire.Result)
	if !ok {
		return nil, unexpected(m)
	}
	return result, nil
}

// take hands answers to the callers that wait for them, before they are stored.
// If the process dies first, the receiver gives them again.
func (s *Sender) take(results []*wire.Result) (err error) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store.Rousing()
	defer s.store.Awake()
	w := &s.window
	for _, result := range results {
		var it *item
		if it, err = w.take(result, now); err != nil {
			break
		}
		if it != nil {
			if it.result = result; it.standIn {
				it.result = damagedResult(result)
			}
			s.unstored, s.answerBytes = append(s.unstored, it), s.answerBytes+len(it.result.Body)+len(it.result.Message)
			// An answer that nobody waits for reaches the app only when it is stored.
			s.urgent = !s.wake(it) && s.config.OnResult != nil || s.urgent
		}
	}
	s.peer.heard = now
	s.recordSoon(now)
	if w.sent < len(w.items) || w.loaded < s.stored.last {
		s.toSend.Raise()
	}
	s.progress.Raise()
	s.statusChanged()
	return err
}

// damagedResult is what the answer to a stand-in says of the operation that it stood for.
func damagedResult(answer *wire.Result) *wire.Result {
	result := &wire.Result{ID: answer.ID, Status: wire.Forgotten, Code: handoff.CodeDamaged, Message: "its entry in the outbox is damaged"}
	if answer.Status == wire.Rejected {
		result.Status = wire.Rejected
	}
	return result
}
