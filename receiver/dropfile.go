package receiver

import (
	"errors"
	"io"
	"slices"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

// dropBurstBytes is how much of a file is in memory at once, unless one frame is more.
const dropBurstBytes = 1 << 20

// A dropRun feeds a stream from one drop file.
type dropRun struct {
	reader *dropReader
	cursor dropCursor
	stream *stream // nil until hello has been read
	try    *try    // in hand

	burstBytes int    // to read next
	lastStamp  uint64 // the highest read
	gotThrough bool   // an operation has had a new, final answer since the last wait
}

func (d *dropReader) newRun(f endpoint.DropFile) *dropRun {
	cursor := dropCursor{endpoint: d.endpoint, descriptors: d.descriptors, share: d.receiver.memory.newShare(), file: f}
	return &dropRun{reader: d, cursor: cursor, burstBytes: dropBurstBytes}
}

// advance runs operations until the file ends, or one gets an answer that is not final.
// It returns that answer, and the next call starts with that operation.
func (r *dropRun) advance() (stop *wire.Result, err error) {
	r.gotThrough = false
	r.try, err = r.reader.tries.begin(r.cursor.file)
	if err != nil {
		return nil, err
	}
	if r.stream == nil {
		err = r.greet()
	}
	for err == nil && stop == nil {
		stop, err = r.runBurst()
	}
	r.try.end() // not deferred: a panic that ends the process must leave the count
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return stop, err
}

func (r *dropRun) greet() error {
	hello, err := r.cursor.readHello()
	if err != nil {
		return err
	}
	s, _, err := r.reader.receiver.greet(hello)
	if err != nil {
		return err
	}
	s.isDropFile = true
	// Cancel replaces the file, and then the old one must not run.
	s.withdrawn = func() bool { return !r.reader.endpoint.HasDrop(r.cursor.file) }
	r.stream = s
	return nil
}

func (r *dropRun) runBurst() (stop *wire.Result, err error) {
	s := r.stream
	if r.try.deaths > 1 { // so that what comes before the operation that kills it is committed
		r.burstBytes = 1
	}
	b, starts, readErr := r.cursor.readBurst(s.inbox.life, r.burstBytes)
	defer r.cursor.share.release(&b.room)
	defer s.rest()
	for _, arrived := range b.messages {
		r.lastStamp = max(r.lastStamp, arrived.message.(*wire.Op).Stamp)
	}
	s.add(b.messages)

	for answered := 0; !s.isEmpty(); {
		answers, err := r.step()
		if err != nil {
			return nil, err
		}
		if len(answers) > 0 || s.stage() == callDue {
			b.room.leavePool()
		}
		if i := slices.IndexFunc(answers, func(a wire.Result) bool { return !a.Status.Final() }); i >= 0 {
			s.discardUnstarted()
			r.cursor.next = starts[answered+i]
			// Reading starts small again, or each wait would cost a whole burst.
			r.burstBytes = 1
			return new(answers[i]), nil
		}
		answered += len(answers)
	}
	r.burstBytes = min(2*b.room.bytes, dropBurstBytes)
	return nil, readErr
}

func (r *dropRun) step() ([]wire.Result, error) {
	s := r.stream
	if s.inbox.shuttingDown() {
		return nil, store.ErrWithdrawn
	}
	if s.stage() == callDue {
		r.try.outside(s.callExternal)
	}
	answers, err := s.step(s.inbox.life)
	if slices.ContainsFunc(answers, func(a wire.Result) bool { return a.Status.Final() && !a.Replayed }) {
		r.gotThrough = true
		r.try.acquit()
	}
	return answers, err
}

// end may follow a panic, and then leaves the count of deaths.
func (r *dropRun) end() {
	if r.stream != nil {
		r.stream.end()
	}
	if r.reader.tries.count(r.cursor.file) == 0 {
		r.reader.tries.clear(r.cursor.file)
	}
}
