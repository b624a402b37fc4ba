package receiver

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

// maxOpenDrops bounds the files that are being read at once.
const maxOpenDrops = 16

// dropReader runs what senders left in the drop folder. Each outbox has a
// goroutine while it has files, so that one that waits holds up no other.
type dropReader struct {
	*Receiver
	tries   tries
	open    chan struct{}
	foreign sync.Map // the names of files of an unknown version
	workers sync.WaitGroup

	mu     sync.Mutex
	active map[outboxID]wait.Signal // raised when the folder may have changed
}

func (r *Receiver) watchDrops() {
	d := &dropReader{Receiver: r, open: make(chan struct{}, maxOpenDrops), active: map[outboxID]wait.Signal{}}
	defer d.workers.Wait()
	found := d.list()
	d.tries.open(r.endpoint.Dir(), found, r.deaths.DiedInHandler)
	for ; ; found = d.list() {
		d.mu.Lock()
		for outbox, files := range found {
			if changed := d.active[outbox]; changed != nil {
				changed.Raise()
				continue
			}
			changed := wait.NewSignal()
			d.active[outbox] = changed
			d.workers.Go(func() { d.drain(outbox, files, changed) })
		}
		d.mu.Unlock()
		select {
		case <-r.lookAtDrops:
		case <-r.life.Done():
			return
		}
	}
}

// list returns each outbox's files in order.
func (d *dropReader) list() map[outboxID][]endpoint.DropFile {
	files, err := d.endpoint.Drops()
	if err != nil {
		d.log.Warn("cannot read the drop folder", "error", err)
	}
	found := map[outboxID][]endpoint.DropFile{}
	for _, f := range files {
		if !f.Bad {
			found[f.Outbox] = append(found[f.Outbox], f)
		}
	}
	return found
}

func (d *dropReader) drain(outbox outboxID, files []endpoint.DropFile, changed wait.Signal) {
	var backoff wait.Backoff
	for ; d.life.Err() == nil; files = d.list()[outbox] {
		if held, hint, again := d.pass(files); again {
			d.rest(held, backoff.Hinted(hint), changed)
			continue
		}
		d.mu.Lock()
		select {
		case <-changed:
			d.mu.Unlock()
		default:
			delete(d.active, outbox)
			d.mu.Unlock()
			return
		}
	}
}

// rest waits before a file is read again, or until the sender has replaced it.
func (d *dropReader) rest(held endpoint.DropFile, limit time.Duration, changed wait.Signal) {
	for over := time.After(limit); d.endpoint.HasDrop(held); {
		select {
		case <-changed:
		case <-over:
			return
		case <-d.life.Done():
			return
		}
	}
}

// pass reads one outbox's files. It stops at a file that must be read again,
// with the hint of how long to wait.
func (d *dropReader) pass(files []endpoint.DropFile) (held endpoint.DropFile, hint uint64, again bool) {
	for _, f := range files {
		if _, foreign := d.foreign.Load(f.Name); foreign {
			continue
		}
		stop, err := d.read(f)
		fault, malformed := errors.AsType[*wire.Error](err)
		switch {
		case d.life.Err() != nil || d.store.Err() != nil:
			return f, 0, false
		case malformed && fault.Code == wire.UnsupportedVersion:
			d.foreign.Store(f.Name, nil)
			d.log.Warn("leaving a drop file of an unknown version", "file", f.Name)
			continue
		case malformed, errors.Is(err, handoff.ErrDamaged), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, errDeadly):
			err = d.condemn(f, err)
		case err != nil:
		case stop == nil:
			err = d.endpoint.RemoveDrops(f)
		case stop.Status == wire.Blocked && d.isFirst(f):
			err = d.condemn(f, errors.New("the operations before it are missing"))
		default:
			return f, stop.Wait, true
		}
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				d.log.Warn("cannot finish a drop file", "file", f.Name, "error", err)
			}
			return f, 0, true
		}
	}
	return held, 0, false
}

// isFirst looks again, because a listing can miss a file that is being published.
func (d *dropReader) isFirst(f endpoint.DropFile) bool {
	files := d.list()[f.Outbox]
	return slices.Contains(files, f) && files[0].Stamp == f.Stamp
}

func (d *dropReader) condemn(f endpoint.DropFile, reason error) error {
	d.log.Warn("setting a drop file aside; its sender will send the operations again", "file", f.Name, "reason", reason)
	d.tries.clear(f)
	return d.endpoint.MarkBad(f)
}
