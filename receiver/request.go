package receiver

import (
	"github.com/localhandoff/handoff/internal/deaths"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/wire"
)

// A stage says what must happen next to a request. Most go from waiting to their
// answers in one shared transaction. The other stages are work that cannot be done there:
//
//	waiting ─┬────────────────────────────────────────────────────────► answered
//	   ▲     │                                                             ▲
//	   │     ├─► callDue ── call, or skip ──► verdictDue ──────────────────┤  HandleExternal
//	   │     │                                                             │
//	   │     ├─► needsOwnCommit ── own transaction ─┬─ success ────────────┤  HandleBolt
//	   │     │                                      └─ else ─► failureDue ─┘
//	   │     └─► needsDecoding ── decode ─┬─ the decoder calls Goexit ─┘
//	   └──────────────────────────────────┘
//
// A shared transaction stops at a request that leaves waiting, and the new stage holds
// once that has been committed. So only a stream's first request is in another stage,
// apart from one whose decoder has failed while decoding ahead.
//
// There are two ways out with no stored answer. If a commit fails, its requests get retry
// on a full disk, and otherwise the stream ends ([stream.giveUp]). When the stream ends,
// its requests are discarded, except that a start gets its verdict ([stream.end]).
type stage int

const (
	waiting        stage = iota
	needsDecoding        // the rules want a payload that was not decoded ahead
	needsOwnCommit       // its handler's writes can be undone only with their whole transaction
	callDue              // its external handler's start is synced, so that may be called (X1)
	verdictDue           // its external handler has returned, and the verdict must be stored
	failureDue           // the app's code has not succeeded, and the verdict stands in for the next call
)

// hashed is a message, with its fingerprint if it is an operation.
type hashed struct {
	message     wire.Message
	fingerprint rules.Fingerprint
}

// hash needs no lock and no stream, so a connection does it while a commit is under way.
func hash(message wire.Message) hashed {
	if op, isOp := message.(*wire.Op); isOp {
		return hashed{message, rules.FingerprintOf(op)}
	}
	return hashed{message: message}
}

// A request is a message that a stream has yet to answer.
type request struct {
	hashed
	stage stage

	// The rest is for an operation.
	op       *wire.Op
	handler  *handler // nil if its kind has none
	deathKey deaths.Key
	suspect  bool // the process has died in its handler

	decoded    bool
	invoke     invocation // the handler with the decoded payload, or
	badPayload error      // why there is none

	external *Call          // what an external handler is told, at callDue and verdictDue
	verdict  *rules.Verdict // at verdictDue and failureDue
}

func (s *stream) newRequest(arrived hashed) request {
	op, isOp := arrived.message.(*wire.Op)
	if !isOp {
		return request{hashed: arrived}
	}
	var buffer [128]byte
	deathKey := deaths.KeyOf(s.keyOf(op.ID).AppendTo(buffer[:0]))
	return request{
		hashed:   arrived,
		op:       op,
		handler:  s.handlers[op.Kind],
		deathKey: deathKey,
		suspect:  s.inbox.deaths.IsSuspect(deathKey),
	}
}

// answerID returns the ID that the request's answer must have, or "" if it gets none.
func (r *request) answerID() string {
	switch message := r.message.(type) {
	case *wire.Op:
		return message.ID
	case *wire.Lookup:
		return message.ID
	}
	return ""
}
