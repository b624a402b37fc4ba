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
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

// maxOpenDrops bounds the files that are being read at once.
const maxOpenDrops = 16

// dropReader runs what senders left in the drop folder. Each outbox has a
// goroutine while it has files, so that one that waits holds up no other.
type dropReader struct {
	receiver *Receiver
	inbox    *inbox
	endpoint *endpoint.Endpoint

	tries   tries
	open    chan struct{}
	foreign sync.Map // the names of files of an unknown version
	workers sync.WaitGroup

	mu     sync.Mutex
	active map[rules.OutboxID]wait.Signal // raised when the folder may have changed
}

func (r *Receiver) watchDrops() {
	d := &dropReader{
		receiver: r,
		inbox:    r.inbox,
		endpoint: r.endpoint,
		open:     make(chan struct{}, maxOpenDrops),
		active:   map[rules.OutboxID]wait.Signal{},
	}
	defer d.workers.Wait()
	found := d.filesByOutbox()
	d.tries.open(r.endpoint.Dir(), found, r.inbox.deaths.DiedInHandler)
	d.startWorkers(found)
	for r.lookAtDrops.Wait(r.inbox.life) {
		d.startWorkers(d.filesByOutbox())
	}
}

// startWorkers has each outbox's files read, or tells its worker to look again.
func (d *dropReader) startWorkers(found map[rules.OutboxID][]endpoint.DropFile) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for outbox, files := range found {
		if changed := d.active[outbox]; changed != nil {
			changed.Raise()
			continue
		}
		changed := wait.NewSignal()
		d.active[outbox] = changed
		d.workers.Go(func() { d.drain(outbox, files, changed) })
	}
}

// filesByOutbox returns each outbox's files in order.
func (d *dropReader) filesByOutbox() map[rules.OutboxID][]endpoint.DropFile {
	files, err := d.endpoint.Drops()
	if err != nil {
		d.inbox.log.Warn("cannot read the drop folder", "error", err)
	}
	found := map[rules.OutboxID][]endpoint.DropFile{}
	for _, f := range files {
		if !f.Bad {
			found[f.Outbox] = append(found[f.Outbox], f)
		}
	}
	return found
}

// drain is an outbox's worker.
func (d *dropReader) drain(outbox rules.OutboxID, files []endpoint.DropFile, changed wait.Signal) {
	var backoff wait.Backoff
	for ; !d.inbox.shuttingDown(); files = d.filesByOutbox()[outbox] {
		if stuck := d.finishFiles(files); stuck != nil {
			d.waitToRetry(stuck.file, rules.RetryWait(&stuck.answer, &backoff), changed)
		} else if d.retire(outbox, changed) {
			return
		}
	}
}

// retire ends an outbox's worker, unless the folder may have changed since it looked.
func (d *dropReader) retire(outbox rules.OutboxID, changed wait.Signal) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-changed:
		return false
	default:
		delete(d.active, outbox)
		return true
	}
}

// waitToRetry waits before a file is read again, or until the sender has replaced it.
func (d *dropReader) waitToRetry(f endpoint.DropFile, limit time.Duration, changed wait.Signal) {
	over := time.After(limit)
	for d.endpoint.HasDrop(f) {
		select {
		case <-changed:
		case <-over:
			return
		case <-d.inbox.life.Done():
			return
		}
	}
}

// A stuckFile must be read again before those behind it.
type stuckFile struct {
	file   endpoint.DropFile
	answer wire.Result // the one that was not final, if that is why
}

// finishFiles reads one outbox's files in order. It returns nil unless it stops at one.
func (d *dropReader) finishFiles(files []endpoint.DropFile) *stuckFile {
	for _, f := range files {
		if _, foreign := d.foreign.Load(f.Name); foreign {
			continue
		}
		stop, err := d.read(f)
		breach, malformed := errors.AsType[*wire.Error](err)
		switch {
		case d.inbox.shuttingDown() || d.inbox.store.Err() != nil:
			return nil
		case malformed && breach.Code == wire.UnsupportedVersion:
			d.foreign.Store(f.Name, nil)
			d.inbox.log.Warn("leaving a drop file of an unknown version", "file", f.Name)
			continue
		case malformed, errors.Is(err, handoff.ErrDamaged), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, errKeepsDying):
			err = d.setAside(f, err)
		case err != nil: // dealt with below, like the errors of the other cases
		case stop == nil:
			err = d.endpoint.RemoveDrops(f)
		case stop.Status == wire.Blocked && d.isFirst(f):
			err = d.setAside(f, errors.New("the operations before it are missing"))
		default:
			return &stuckFile{f, *stop}
		}
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errInterrupted) {
				d.inbox.log.Warn("cannot finish a drop file", "file", f.Name, "error", err)
			}
			return &stuckFile{file: f}
		}
	}
	return nil
}

// isFirst looks again, because a listing can miss a file that is being published.
func (d *dropReader) isFirst(f endpoint.DropFile) bool {
	files := d.filesByOutbox()[f.Outbox]
	return slices.Contains(files, f) && files[0].Stamp == f.Stamp
}

func (d *dropReader) setAside(f endpoint.DropFile, reason error) error {
	d.inbox.log.Warn("setting a drop file aside; its sender will send the operations again", "file", f.Name, "reason", reason)
	d.tries.clear(f)
	return d.endpoint.MarkBad(f)
}
