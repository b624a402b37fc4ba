package receiver

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

const (
	// Connections get a quarter of the process's descriptors, within these bounds (F10).
	leastConnections = 64
	mostConnections  = 512

	// At the cap, a connection makes room for one that waits: if it has been idle for
	// leastIdle, or else at its next answer once it has been open for leastStay.
	leastIdle = 250 * time.Millisecond
	leastStay = 2 * time.Second
)

var errMakingRoom = wire.Errorf(wire.Busy, "another sender waits for a connection; connect again when there is work")

// accept takes one connection at a time, so at the cap the others wait in the system's queue.
func (r *Receiver) accept(tasks *sync.WaitGroup) {
	open := newConnections(r.inbox.log)
	for {
		conn, err := r.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			r.inbox.log.Warn("cannot accept a connection", "error", err)
			// Such as no descriptors left. A stranger, though, must not slow others down.
			if !errors.Is(err, handoff.ErrPermission) && !wait.Sleep(r.inbox.life, 100*time.Millisecond) {
				return
			}
			continue
		}
		place := open.admit(r.inbox.life, conn.HasHungUp)
		if place == nil {
			_ = conn.Close()
			r.lookAtDrops.Raise()
			continue
		}
		tasks.Go(func() {
			r.converse(conn, place)
			r.lookAtDrops.Raise() // a sender hangs up after it has left a file
		})
	}
}

// connections are the places of those that are open.
type connections struct {
	limit   int
	logFull func()

	mu     sync.Mutex
	places map[*place]bool
	freed  wait.Signal

	roomWanted atomic.Bool // one waits and none is idle, so the next that can should give way
}

func newConnections(log *slog.Logger) *connections {
	limit := int(min(max(files.DescriptorLimit()/4, leastConnections), mostConnections))
	return &connections{
		limit:   limit,
		logFull: sync.OnceFunc(func() { log.Warn("senders are taking turns, because all connections are in use", "limit", limit) }),
		places:  map[*place]bool{},
		freed:   wait.NewSignal(),
	}
}

// admit waits for a place. It returns nil if the peer hangs up or ctx ends first.
func (cs *connections) admit(ctx context.Context, hasHungUp func() bool) *place {
	defer cs.roomWanted.Store(false)
	var alarm wait.Alarm
	for {
		if p := cs.freePlace(); p != nil {
			return p
		}
		if ctx.Err() != nil || hasHungUp() {
			return nil
		}
		cs.logFull()
		idle := cs.longestIdle()
		cs.roomWanted.Store(idle == nil)
		if idle != nil {
			idle.mustLeave.Raise()
		}
		alarm.Wait(ctx, cs.freed, time.Now().Add(leastIdle/2))
	}
}

func (cs *connections) freePlace() *place {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.places) == cs.limit {
		return nil
	}
	p := &place{among: cs, taken: time.Now(), mustLeave: wait.NewSignal()}
	cs.places[p] = true
	return p
}

// longestIdle returns nil if no connection has been idle for leastIdle.
func (cs *connections) longestIdle() (found *place) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	longest := leastIdle
	for p := range cs.places {
		if idle := p.idleFor(); idle >= longest {
			found = p
			longest = idle
		}
	}
	return found
}

// A place is one connection's.
type place struct {
	among     *connections
	taken     time.Time
	mustLeave wait.Signal

	unanswered atomic.Int32 // bursts that have begun to arrive
	lastAnswer atomic.Int64 // the time from taken until then
}

func (p *place) burstBegins() { p.unanswered.Add(1) }

func (p *place) answered(bursts int) {
	p.lastAnswer.Store(int64(time.Since(p.taken)))
	p.unanswered.Add(int32(-bursts))
}

func (p *place) idleFor() time.Duration {
	if p.unanswered.Load() > 0 {
		return 0
	}
	return time.Since(p.taken) - time.Duration(p.lastAnswer.Load())
}

// givesWay is asked after an answer. If it reports true, the connection must close.
func (p *place) givesWay() bool {
	wanted := &p.among.roomWanted
	return wanted.Load() && time.Since(p.taken) >= leastStay && wanted.Swap(false)
}

func (p *place) leave() {
	cs := p.among
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.places, p)
	cs.freed.Raise()
}
