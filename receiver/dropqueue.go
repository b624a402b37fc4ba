package receiver

import (
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

var errBlocked = errors.New("the operations before it are missing")

// A dropQueue takes one outbox's files in order, and decides what becomes of each (D6 to D10).
type dropQueue struct {
	reader  *dropReader
	changed wait.Signal // raised when the folder may have changed

	// The reader's lock guards these.
	busy       bool // it has a worker
	passedOver bool // by a listing, since the worker began

	// Each worker leaves these to the next.
	backoff wait.Backoff
	blocked string          // the name of the file at which it stopped for that reason
	foreign map[string]bool // the names of files of an unknown version
}

func newDropQueue(reader *dropReader) *dropQueue {
	return &dropQueue{reader: reader, changed: wait.NewSignal(), foreign: map[string]bool{}}
}

// finishAll reports false if it stops at a file, and needs a new listing to go on.
func (q *dropQueue) finishAll(files []endpoint.DropFile) bool {
	d := q.reader
	// A listing can miss a file that is being published. So a gap is believed only if a file
	// that was blocked is the first in the next listing. It then blocks those that follow too.
	afterGap := files[0].Name == q.blocked
	q.blocked = ""
	for _, f := range files {
		if q.foreign[f.Name] {
			continue
		}
		err := q.run(f)
		breach, malformed := errors.AsType[*wire.Error](err)
		switch {
		case d.inbox.shuttingDown() || d.inbox.store.Err() != nil:
			return true
		case err == nil:
			afterGap = false
			err = d.descriptors.use(func() error { return d.endpoint.RemoveDrops(f) })
		case malformed && breach.Code == wire.UnsupportedVersion:
			q.foreign[f.Name] = true
			d.inbox.log.Warn("leaving a drop file of an unknown version", "file", f.Name)
			continue
		case malformed || cannotRun(err) || afterGap && errors.Is(err, errBlocked):
			err = q.setAside(f, err)
		}
		if err != nil {
			q.stopAt(f, err)
			return false
		}
	}
	return true
}

func cannotRun(err error) bool {
	return errors.Is(err, handoff.ErrDamaged) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errKeepsDying)
}

func (q *dropQueue) stopAt(f endpoint.DropFile, cause error) {
	switch {
	case errors.Is(cause, errBlocked):
		q.blocked = f.Name
	case !errors.Is(cause, fs.ErrNotExist) && !errors.Is(cause, store.ErrWithdrawn):
		q.reader.inbox.log.Warn("cannot finish a drop file", "file", f.Name, "error", cause)
	}
	q.waitToRetry(f, q.backoff.Next())
}

// run returns nil once each of a file's operations has a final answer. After an answer
// that is not final, it waits, and goes on from that operation (D7).
func (q *dropQueue) run(f endpoint.DropFile) error {
	run := q.reader.newRun(f)
	defer run.end()
	for {
		stop, err := run.advance()
		if run.gotThrough {
			q.backoff.Reset()
		}
		switch {
		case err != nil:
			return err
		case stop == nil:
			return q.reader.descriptors.use(func() error {
				q.reader.receiver.leaveReceipt(f.Outbox, run.lastStamp)
				return nil
			})
		case stop.Status == wire.Blocked:
			return errBlocked
		case !q.waitToRetry(f, rules.RetryWait(stop, &q.backoff)):
			return store.ErrWithdrawn
		}
	}
}

// waitToRetry reports false as soon as the sender has replaced the file, or the receiver shuts down.
func (q *dropQueue) waitToRetry(f endpoint.DropFile, limit time.Duration) bool {
	over := time.After(limit)
	for q.reader.endpoint.HasDrop(f) {
		select {
		case <-q.changed:
		case <-over:
			return true
		case <-q.reader.inbox.life.Done():
			return false
		}
	}
	return false
}

func (q *dropQueue) setAside(f endpoint.DropFile, reason error) error {
	d := q.reader
	d.inbox.log.Warn("setting a drop file aside; its sender will send the operations again", "file", f.Name, "reason", reason)
	d.tries.clear(f)
	return d.descriptors.use(func() error { return d.endpoint.MarkBad(f) })
}
