package receiver

import (
	"slices"
	"sync"

	"github.com/localhandoff/handoff/wire"
)

// This file keeps a stream's queue of requests.

// add takes over messages that have arrived together, and clears the slice.
func (s *stream) add(messages []hashed) {
	if s.queue == nil {
		if spare, found := spareBuffers.Get().(*buffers); found {
			s.queue = spare.queue
			s.answers = spare.answers
		}
	}
	s.queue = slices.Grow(s.queue, len(messages))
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

// buffers are the memory of a stream's queue and answers, between two bursts.
type buffers struct {
	queue   []request
	answers []wire.Result
}

var spareBuffers sync.Pool

// freeBuffers lets other streams use an empty one's memory, so that one that is idle keeps none.
func (s *stream) freeBuffers() {
	if !s.isEmpty() {
		return
	}
	clear(s.answers)
	spareBuffers.Put(&buffers{s.queue, s.answers})
	s.queue = nil
	s.answers = nil
}
