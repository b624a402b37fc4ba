package receiver

import (
	"errors"
	"io"
	"slices"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

// dropBurstBytes is how much of a file is in memory at once, unless one frame is more.
const dropBurstBytes = 1 << 20

// A dropRun feeds a stream from one drop file.
type dropRun struct {
	reader  *dropReader
	cursor  dropCursor
	stream  *stream  // nil until hello has been read
	attempt *attempt // in hand

	burstBytes int    // to read next
	lastStamp  uint64 // the highest read
	gotThrough bool   // an operation has had a new, final answer since the last wait
}

func (d *dropReader) newRun(f endpoint.DropFile) *dropRun {
	cursor := dropCursor{endpoint: d.endpoint, descriptors: d.descriptors, account: d.receiver.memory.newAccount(), file: f}
	return &dropRun{reader: d, cursor: cursor, burstBytes: dropBurstBytes}
}

// advance runs operations until the file ends, or one gets an answer that is not final.
// It returns that answer, and the next call starts with that operation.
func (r *dropRun) advance() (stop *wire.Result, err error) {
	r.gotThrough = false
	r.attempt, err = r.reader.deaths.begin(r.cursor.file)
	if err != nil {
		return nil, err
	}
	if r.stream == nil {
		err = r.greet()
	}
	for err == nil && stop == nil {
		stop, err = r.runBurst()
	}
	r.attempt.end() // not deferred: a panic that ends the process must leave the count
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
	s, _, err := r.reader.receiver.greet(r, hello)
	if err != nil {
		return err
	}
	s.isDropFile = true
	r.stream = s
	return nil
}

func (r *dropRun) runBurst() (stop *wire.Result, err error) {
	life := r.reader.inbox.life
	if r.attempt.deaths > 1 { // so that what comes before the operation that kills it is committed
		r.burstBytes = 1
	}
	b, starts, readErr := r.cursor.readBurst(life, r.burstBytes)
	defer r.cursor.account.release(&b.reservation)
	for _, arrived := range b.messages {
		r.lastStamp = max(r.lastStamp, arrived.message.(*wire.Op).Stamp)
	}

	answered := 0
	for answers, err := range r.stream.answer(life, &b) {
		if slices.ContainsFunc(answers, isNewAndFinal) {
			r.gotThrough = true
			r.attempt.forgetDeaths()
		}
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(answers, isNotFinal); i >= 0 {
			r.cursor.next = starts[answered+i]
			// Reading starts small again, or each wait would cost a whole burst.
			r.burstBytes = 1
			return new(answers[i]), nil
		}
		answered += len(answers)
	}
	r.burstBytes = min(2*b.reservation.bytes, dropBurstBytes)
	return nil, readErr
}

func isNewAndFinal(answer wire.Result) bool { return answer.Status.Final() && !answer.Replayed }

func isNotFinal(answer wire.Result) bool { return !answer.Status.Final() }

// end may follow a panic, and then leaves the count of deaths.
func (r *dropRun) end() {
	if r.stream != nil {
		r.stream.end()
	}
	if r.reader.deaths.count(r.cursor.file) == 0 {
		r.reader.deaths.clear(r.cursor.file)
	}
}

// The rest makes a dropRun a [source]. Cancel replaces the file, and then the old one must not run.

func (r *dropRun) hasWithdrawn() bool { return !r.reader.endpoint.HasDrop(r.cursor.file) }

func (r *dropRun) withdrawal() <-chan struct{} { return nil }

func (r *dropRun) awaitExternal(call func()) { r.attempt.whileUnlocked(call) }
