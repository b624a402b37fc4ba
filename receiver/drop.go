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

	descriptors slots
	tries       tries
	workers     sync.WaitGroup

	mu     sync.Mutex
	queues map[rules.OutboxID]*dropQueue
}

// slots bound how many goroutines do something at once.
type slots chan struct{}

func (s slots) use(fn func() error) error {
	s <- struct{}{}
	defer func() { <-s }()
	return fn()
}

func (r *Receiver) watchDrops() {
	d := &dropReader{
		receiver:    r,
		inbox:       r.inbox,
		endpoint:    r.endpoint,
		descriptors: make(slots, dropDescriptors),
		queues:      map[rules.OutboxID]*dropQueue{},
	}
	defer d.workers.Wait()
	listing := d.list()
	d.tries.open(r.endpoint, d.descriptors, r.inbox.deaths.DiedInHandler)
	d.startWorkers(listing, nil)
	for wait.Sleep(r.inbox.life, pauseAfter(listing)) && r.lookAtDrops.Wait(r.inbox.life) {
		busy := d.passOverBusy()
		listing = d.list()
		d.startWorkers(listing, busy)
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

func pauseAfter(listing endpoint.Listing) time.Duration {
	return min(time.Duration(listing.Names)*pausePerName, longestPause)
}

// passOverBusy comes before a listing, and returns the outboxes that have a worker. The
// listing may show files that those go on to delete, so each asks for another as it ends.
func (d *dropReader) passOverBusy() map[rules.OutboxID]bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	busy := map[rules.OutboxID]bool{}
	for outbox, q := range d.queues {
		if q.busy {
			busy[outbox] = true
			q.passedOver = true
			q.changed.Raise()
		}
	}
	return busy
}

func (d *dropReader) startWorkers(listing endpoint.Listing, busy map[rules.OutboxID]bool) {
	found := map[rules.OutboxID][]endpoint.DropFile{}
	for _, f := range listing.Files {
		if !f.Bad {
			found[f.Outbox] = append(found[f.Outbox], f)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for outbox := range d.queues {
		if !busy[outbox] && found[outbox] == nil {
			delete(d.queues, outbox)
		}
	}
	for outbox, files := range found {
		if busy[outbox] {
			continue
		}
		if d.queues[outbox] == nil {
			d.queues[outbox] = newDropQueue(d)
		}
		q := d.queues[outbox]
		q.busy = true
		q.passedOver = false
		d.workers.Go(func() { d.work(q, files, !listing.Changed) })
	}
}

func (d *dropReader) work(q *dropQueue, files []endpoint.DropFile, noneMissing bool) {
	listAgain := q.runAll(files, noneMissing)
	d.mu.Lock()
	defer d.mu.Unlock()
	q.busy = false
	if listAgain || q.passedOver {
		d.receiver.lookAtDrops.Raise()
	}
}
