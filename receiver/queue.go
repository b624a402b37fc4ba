package receiver

import (
	"slices"

	"github.com/localhandoff/handoff/wire"
)

// This file keeps a stream's queue of requests.

// add takes over messages that have arrived together, and clears the slice.
func (s *stream) add(messages []hashed) {
	s.queue = slices.Grow(s.queue, len(messages))
	s.answers = slices.Grow(s.answers, len(messages))
	s.burstIsOnlySettles = true
	bytes := 0
	for _, arrived := range messages {
		r := s.newRequest(arrived)
		s.queue = append(s.queue, r)
		if _, isSettle := r.message.(*wire.Settle); !isSettle {
			s.burstIsOnlySettles = false
		}
		if r.op != nil {
			bytes += len(r.op.Payload)
		}
	}
	s.inbox.store.NoteWork(bytes + len(messages)*messageOverhead)
	clear(messages)
}

func (s *stream) isEmpty() bool { return len(s.queue) == 0 }

// stage returns the stage of the first request, or waiting if there is none.
func (s *stream) stage() stage {
	if s.isEmpty() {
		return waiting
	}
	return s.queue[0].stage
}

// remove takes requests off the front of the queue.
func (s *stream) remove(count int) {
	clear(s.queue[:count])
	if count == len(s.queue) {
		s.queue = s.queue[:0] // keeps the memory
	} else {
		s.queue = s.queue[count:]
	}
	s.examined = max(s.examined-count, 0)
}

// discardUnstarted keeps only a request whose external handler has a start in the store.
func (s *stream) discardUnstarted() {
	kept := 0
	if s.stage() == callDue {
		kept = 1
	}
	clear(s.queue[kept:])
	s.queue = s.queue[:kept]
	s.examined = min(s.examined, kept)
}

// freeBuffers follows each burst, so that a stream which is idle keeps no memory.
func (s *stream) freeBuffers() {
	if s.isEmpty() {
		s.queue = nil
		s.answers = nil
	}
}
