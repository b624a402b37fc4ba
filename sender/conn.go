package sender

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/localhandoff/handoff/internal/link"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

const (
	// patience is how long a receiver may neither read nor answer. A slow handler
	// loses nothing by the new connection that follows.
	patience = 30 * time.Second

	writeBytes = 128 << 10
	loadBytes  = 1 << 20
)

// A connection has a goroutine that writes the window's operations, and one
// that reads their answers.
type connection struct {
	*Sender
	link    *link.Link
	hangUp  context.CancelFunc
	settled uint64 // what the receiver has been told

	ops []wire.Op
}

var framePool = sync.Pool{New: func() any { return new([]byte) }}

func (c *connection) run(ctx context.Context) error {
	readErr := make(chan error, 1)
	go func() {
		readErr <- c.read(ctx)
		c.hangUp()
	}()
	intact, err := c.write(ctx)
	if !intact {
		wait.Sleep(ctx, 100*time.Millisecond) // the receiver may have said why it hung up
	}
	select {
	case err = <-readErr:
	default:
		defer func() {
			c.hangUp()
			<-readErr
		}()
		if intact && ctx.Err() != nil {
			c.signOff(context.WithoutCancel(ctx))
		}
	}
	if intact {
		c.link.Close(err)
	} else {
		c.link.Close(nil)
	}
	return err
}

// signOff settles, or a sender that never came back would leave its records behind.
func (c *connection) signOff(ctx context.Context) {
	if hello, err := c.hello(ctx); err == nil {
		_ = c.send(nil, hello.Settled) // failing that, the next hello says the same
	}
}

// write returns intact unless it may have stopped inside a frame.
func (c *connection) write(ctx context.Context) (intact bool, err error) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	var alarm time.Time // when the timer is set to fire, if it is
	for ctx.Err() == nil {
		if c.recalled() {
			return true, errRecall
		}
		ops, settled, behind, due := c.plan()
		if len(ops) > 0 || settled > c.settled {
			if err := c.send(ops, settled); err != nil {
				return false, err
			}
			continue
		}
		if behind {
			if err := c.load(loadBytes); err != nil {
				return true, err
			}
			continue
		}
		if !due.IsZero() && (alarm.IsZero() || due.Before(alarm)) {
			alarm = due
			timer.Reset(time.Until(due))
		}
		select {
		case <-c.toSend:
		case <-ctx.Done():
		case <-timer.C:
			if alarm = (time.Time{}); c.silent() {
				return true, wire.Errorf(wire.Timeout, "no answer came within %v", patience)
			}
		}
	}
	return true, ctx.Err()
}

// plan returns what to send now, whether the window should be filled, and when to look again.
func (c *connection) plan() (ops []wire.Op, settled uint64, behind bool, due time.Time) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	w := &c.window
	if w.inFlight() == 0 {
		c.peer.heard = now
	}
	clear(c.ops)
	c.ops = w.next(c.ops[:0], writeBytes, now)
	// A settle costs the receiver a commit, unless it travels with operations.
	if len(c.ops) > 0 || c.stored.settled == c.stored.last {
		settled = c.stored.settled
	}
	if w.inFlight() > 0 {
		due = c.peer.heard.Add(patience)
	} else if now.Before(w.resume) {
		due = w.resume
	}
	return c.ops, settled, w.loaded < c.stored.last && (w.room() >= loadBytes || w.room() > 0 && len(w.items) == 0), due
}

var errRecall = errors.New("an operation in flight was cancelled")

func (c *connection) recalled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.window.recall
}

func (c *connection) silent() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.window.inFlight() > 0 && time.Since(c.peer.heard) >= patience
}

func (c *connection) send(ops []wire.Op, settled uint64) (err error) {
	buffer := framePool.Get().(*[]byte)
	defer framePool.Put(buffer)
	frames := (*buffer)[:0]
	for i := range ops {
		if frames, err = wire.Append(frames, &ops[i]); err != nil {
			return err
		}
	}
	if settled > c.settled { // last, so that it does not arrive well before a large operation
		if frames, err = wire.Append(frames, &wire.Settle{UpTo: settled}); err != nil {
			return err
		}
		c.settled = settled
	}
	if *buffer = frames; len(frames) == 0 {
		return nil
	}
	return c.link.Write(frames, patience)
}
