package receiver

import (
	"sync"
	"time"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/wait"
)

const (
	// dropDescriptors bounds those that are open for drop files. None is kept while an operation runs.
	dropDescriptors = 16

	// Anyone can ask for a listing, so each is followed by a pause that grows with the
	// folder. Listing then takes a small, fixed share of the time.
	pausePerName = 200 * time.Microsecond
	longestPause = 5 * time.Second
)

// A dropReader runs what senders left in the drop folder. It alone lists the folder.
// Each outbox with files has a goroutine, so that one that waits holds up no other.
type dropReader struct {
	receiver *Receiver
	inbox    *inbox
	endpoint *endpoint.Endpoint

	descriptors limiter
	deaths      fileDeaths
	workers     sync.WaitGroup

	mu     sync.Mutex
	queues map[rules.OutboxID]*dropQueue
}

// A limiter bounds how many goroutines do something at once.
type limiter chan struct{}

func (l limiter) use(fn func() error) error {
	l <- struct{}{}
	defer func() { <-l }()
	return fn()
}

func (r *Receiver) watchDrops() {
	d := &dropReader{
		receiver:    r,
		inbox:       r.inbox,
		endpoint:    r.endpoint,
		descriptors: make(limiter, dropDescriptors),
		queues:      map[rules.OutboxID]*dropQueue{},
	}
	defer d.workers.Wait()
	listing := d.list()
	d.deaths.open(r.endpoint, d.descriptors, r.inbox.deaths.DiedInHandler)
	d.startWorkers(listing)
	for wait.Sleep(r.inbox.life, pauseAfter(listing)) {
		if !r.lookAtDrops.Wait(r.inbox.life) {
			return
		}
		d.skipBusy()
		listing = d.list()
		d.startWorkers(listing)
	}
}

func (d *dropReader) list() endpoint.Listing {
	listing, err := d.endpoint.ListDrops()
	if err != nil {
		d.inbox.log.Warn("cannot read the drop folder", "error", err)
		d.receiver.checkDue.Raise()
	}
	return listing
}

func (d *dropReader) mustStop() bool { return d.inbox.shuttingDown() || d.inbox.store.Err() != nil }

func pauseAfter(listing endpoint.Listing) time.Duration {
	return min(time.Duration(listing.Names)*pausePerName, longestPause)
}

// skipBusy comes before a listing, and marks the outboxes that have a worker. The
// listing may show files that those go on to delete, so each asks for another as it ends.
func (d *dropReader) skipBusy() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range d.queues {
		q.skipped = q.busy
		if q.busy {
			q.changed.Raise()
		}
	}
}

func (d *dropReader) startWorkers(listing endpoint.Listing) {
	found := map[rules.OutboxID][]endpoint.DropFile{}
	for _, f := range listing.Files {
		if !f.Bad {
			found[f.Outbox] = append(found[f.Outbox], f)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for outbox, q := range d.queues {
		if !q.skipped && found[outbox] == nil {
			delete(d.queues, outbox)
		}
	}
	for outbox, files := range found {
		if d.queues[outbox] == nil {
			d.queues[outbox] = newDropQueue(d)
		}
		q := d.queues[outbox]
		if q.skipped {
			continue
		}
		q.busy = true
		d.workers.Go(func() { d.work(q, files, !listing.Changed) })
	}
}

func (d *dropReader) work(q *dropQueue, files []endpoint.DropFile, noneMissing bool) {
	listAgain := q.runAll(files, noneMissing)
	d.mu.Lock()
	defer d.mu.Unlock()
	q.busy = false
	if listAgain || q.skipped {
		d.receiver.lookAtDrops.Raise()
	}
}
