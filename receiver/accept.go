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
		slot := open.admit(r.inbox.life, conn.HasHungUp)
		if slot == nil {
			_ = conn.Close()
			r.lookAtDrops.Raise()
			continue
		}
		tasks.Go(func() {
			r.serveConnection(conn, slot)
			r.lookAtDrops.Raise() // a sender hangs up after it has left a file
		})
	}
}

// connections limits how many are open, by giving each a slot.
type connections struct {
	limit   int
	logFull func()

	mu    sync.Mutex
	slots map[*slot]bool
	freed wait.Signal

	roomWanted atomic.Bool // one waits and none is idle, so the next that can should give way
}

func newConnections(log *slog.Logger) *connections {
	limit := int(min(max(files.DescriptorLimit()/4, leastConnections), mostConnections))
	return &connections{
		limit:   limit,
		logFull: sync.OnceFunc(func() { log.Warn("senders are taking turns, because all connections are in use", "limit", limit) }),
		slots:   map[*slot]bool{},
		freed:   wait.NewSignal(),
	}
}

// admit waits for a slot. It returns nil if the peer hangs up or ctx ends first.
func (cs *connections) admit(ctx context.Context, hasHungUp func() bool) *slot {
	defer cs.roomWanted.Store(false)
	var alarm wait.Alarm
	for {
		if s := cs.freeSlot(); s != nil {
			return s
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

func (cs *connections) freeSlot() *slot {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.slots) == cs.limit {
		return nil
	}
	s := &slot{among: cs, taken: time.Now(), mustLeave: wait.NewSignal()}
	cs.slots[s] = true
	return s
}

// longestIdle returns nil if no connection has been idle for leastIdle.
func (cs *connections) longestIdle() (found *slot) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	longest := leastIdle
	for s := range cs.slots {
		if idle := s.idleFor(); idle >= longest {
			found = s
			longest = idle
		}
	}
	return found
}

// A slot counts one open connection against the limit, and knows how long that has been idle.
type slot struct {
	among     *connections
	taken     time.Time
	mustLeave wait.Signal

	unanswered atomic.Int32 // bursts that have begun to arrive
	lastAnswer atomic.Int64 // the time from taken until then
}

func (s *slot) burstBegins() { s.unanswered.Add(1) }

func (s *slot) answered(bursts int) {
	s.lastAnswer.Store(int64(time.Since(s.taken)))
	s.unanswered.Add(int32(-bursts))
}

func (s *slot) idleFor() time.Duration {
	if s.unanswered.Load() > 0 {
		return 0
	}
	return time.Since(s.taken) - time.Duration(s.lastAnswer.Load())
}

// mustYield is asked after an answer. If it reports true, the connection must close.
func (s *slot) mustYield() bool {
	wanted := &s.among.roomWanted
	return wanted.Load() && time.Since(s.taken) >= leastStay && wanted.Swap(false)
}

func (s *slot) leave() {
	cs := s.among
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.slots, s)
	cs.freed.Raise()
}
