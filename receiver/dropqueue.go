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
	busy    bool // it has a worker
	skipped bool // by the latest listing, at whose start it was busy

	// Each worker leaves these to the next.
	backoff wait.Backoff
	blocked string            // the name of the file at which it stopped for that reason
	lastBad endpoint.DropFile // that it set aside
	foreign map[string]bool   // the names of files of an unknown version
}

func newDropQueue(reader *dropReader) *dropQueue {
	return &dropQueue{reader: reader, changed: wait.NewSignal(), foreign: map[string]bool{}}
}

// runAll takes the files of a listing, which may lack some unless noneMissing is true.
// It reports whether it has stopped at one, and needs a new listing to go on.
func (q *dropQueue) runAll(files []endpoint.DropFile, noneMissing bool) (listAgain bool) {
	d := q.reader
	// Only a listing that was begun after the answer shows that no earlier file is coming.
	firstIsOrphan := noneMissing && files[0].Name == q.blocked
	q.blocked = ""
	for i, f := range files {
		var err error
		switch {
		case q.foreign[f.Name]:
			continue
		case i == 0 && firstIsOrphan:
			err = q.setAside(f, errBlocked)
		default:
			err = q.finish(f)
		}
		if d.mustStop() {
			return false
		}
		if err != nil {
			q.stopAt(f, err)
			return true
		}
	}
	return false
}

// finish runs a file. It returns nil once that is deleted, set aside or found to be foreign.
func (q *dropQueue) finish(f endpoint.DropFile) error {
	d := q.reader
	err := q.run(f)
	breach, malformed := errors.AsType[*wire.Error](err)
	switch {
	case err == nil:
		return d.descriptors.use(func() error { return d.endpoint.RemoveDrops(f) })
	case d.mustStop():
		return err
	case malformed && breach.Code == wire.UnsupportedVersion:
		q.foreign[f.Name] = true
		d.inbox.log.Warn("leaving a drop file of an unknown version", "file", f.Name)
		return nil
	case malformed || cannotRun(err):
		return q.setAside(f, err)
	case errors.Is(err, errBlocked) && q.followsBadFile(f):
		return q.setAside(f, err)
	}
	return err
}

// followsBadFile spares the files behind one that was set aside a listing each. While that
// one is still there, its sender has not dropped the missing work again (D3).
func (q *dropQueue) followsBadFile(f endpoint.DropFile) bool {
	return q.lastBad.Stamp < f.Stamp && q.reader.endpoint.HasDrop(q.lastBad)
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
	d.deaths.clear(f)
	q.lastBad = f.AsBad()
	return d.descriptors.use(func() error { return d.endpoint.MarkBad(f) })
}
