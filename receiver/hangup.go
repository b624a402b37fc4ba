package receiver

import (
	"context"
	"sync"
	"time"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/wait"
)

// hangUpGrace is how long into the work on its burst a request may start though its sender has hung up.
// So one that sends and leaves at once is served, if nothing holds it up.
const hangUpGrace = 250 * time.Millisecond

// A hangUpWatch finds that a peer has closed the whole connection. Reading cannot tell that
// from closing only its half (M5), and does not go on while the receiver is behind.
type hangUpWatch struct {
	conn   *endpoint.Conn
	hungUp chan struct{}
	once   sync.Once
}

// watch returns once the peer has hung up, or ctx has ended.
func (w *hangUpWatch) watch(ctx context.Context) {
	for wait.Sleep(ctx, hangUpGrace) {
		if w.lookNow() {
			return
		}
	}
}

// lookNow allows no grace.
func (w *hangUpWatch) lookNow() bool {
	hasHungUp := w.conn.HasHungUp()
	if hasHungUp {
		w.once.Do(func() { close(w.hungUp) })
	}
	return hasHungUp
}

// during watches while the connection's reader waits for something other than the peer.
func (w *hangUpWatch) during(ctx context.Context, stall func()) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go w.watch(ctx)
	stall()
}

// withdraws reports whether a hang-up has withdrawn the requests on which work began at that time.
func (w *hangUpWatch) withdraws(workBegan time.Time) bool {
	select {
	case <-w.hungUp:
		return true
	default:
		return time.Since(workBegan) >= hangUpGrace && w.lookNow()
	}
}
