package sender

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/localhandoff/handoff/handoff"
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
		defer func() { <-readErr }()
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

func (c *connection) read(ctx context.Context) error {
	var results []*wire.Result
	for noDrops := false; ; {
		result, err := c.readResult()
		if err == nil {
			if results = append(results, result); c.link.Ready() {
				continue
			}
		}
		// A drop file that outlived its answers could run again in a wiped receiver.
		if !noDrops && slices.ContainsFunc(results, func(r *wire.Result) bool { return r.Status.Final() }) {
			if err := c.clearDrops(ctx); err != nil {
				return err
			}
			noDrops = true
		}
		if err := errors.Join(c.take(results), err); err != nil {
			return err
		}
		clear(results)
		results = results[:0]
	}
}

func (c *connection) readResult() (*wire.Result, error) {
	if _, err := c.link.Size(); err != nil {
		return nil, err
	}
	m, err := c.link.Read()
	if err != nil {
		return nil, err
	}
	result, ok := m.(*wire.Result)
	if !ok {
		return nil, unexpected(m)
	}
	return result, nil
}

// take hands answers to the callers that wait for them, before they are stored.
// If the process dies first, the receiver gives them again.
func (s *Sender) take(results []*wire.Result) (err error) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store.Rousing()
	defer s.store.Awake()
	w := &s.window
	for _, result := range results {
		var it *item
		if it, err = w.take(result, now); err != nil {
			break
		}
		if it != nil {
			if it.result = result; it.standIn {
				it.result = damagedResult(result)
			}
			s.unstored = append(s.unstored, it)
			// An answer that nobody waits for reaches the app only when it is stored.
			s.urgent = !s.wake(it) && s.config.OnResult != nil || s.urgent
		}
	}
	s.peer.heard = now
	s.recordSoon(now)
	if w.sent < len(w.items) || w.loaded < s.stored.last {
		s.toSend.Raise()
	}
	s.progress.Raise()
	s.statusChanged()
	return err
}

// damagedResult is what the answer to a stand-in says of the operation that it stood for.
func damagedResult(answer *wire.Result) *wire.Result {
	result := &wire.Result{ID: answer.ID, Status: wire.Forgotten, Code: handoff.CodeDamaged, Message: "its entry in the outbox is damaged"}
	if answer.Status == wire.Rejected {
		result.Status = wire.Rejected
	}
	return result
}
