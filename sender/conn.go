package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/localhandoff/handoff/internal/link"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

// A connection has two goroutines: the writer, which sends what the tracker plans,
// and the reader, which gives it the answers.
type connection struct {
	outbox  *outbox
	settler *settler
	dropper *dropper
	link    *link.Link

	// The writer's own.
	settled     uint64 // what the receiver has been told
	ops         []wire.Op
	writeFailed bool
}

// greet sends hello, and stores what welcome says.
func (c *connection) greet(ctx context.Context, hello *wire.Hello) error {
	if err := c.link.Send(hello); err != nil {
		return err
	}
	c.settled = hello.Settled
	first, err := c.link.Greeting(wire.MaxFrame)
	if breach, ok := errors.AsType[*wire.Error](err); ok && breach.Code == wire.Timeout {
		return fmt.Errorf("%w; has it called Serve, or are all its connections in use?", err)
	}
	if err != nil {
		return err
	}
	o := c.outbox
	welcome, err := rules.CheckWelcome(o.to, first)
	if err != nil {
		return err
	}
	loss := false
	err = o.store.Write(ctx, func(b *batch) error {
		loss = b.state.Welcome(welcome)
		return nil
	})
	if err != nil {
		return err
	}
	if loss {
		o.log.Warn("the receiver has lost operations that it had answered", "to", o.to)
		o.tracker.runSettlerBy(time.Now())
	}
	o.tracker.connected(welcome)
	return nil
}

// run starts the reader and is the writer, until either fails or ctx ends. It then
// closes the connection. hangUp ends ctx.
func (c *connection) run(ctx context.Context, hangUp context.CancelFunc) error {
	var reader sync.WaitGroup
	defer reader.Wait()
	defer hangUp()
	readErr := make(chan error, 1)
	reader.Go(func() {
		readErr <- c.read(ctx)
		hangUp()
	})
	cause := c.write(ctx)
	if c.writeFailed {
		wait.Sleep(ctx, 100*time.Millisecond) // the receiver may have said why it hung up
	}

	senderIsClosing := false
	select {
	case cause = <-readErr:
	default:
		senderIsClosing = ctx.Err() != nil
	}
	if c.writeFailed {
		c.link.Close(nil) // it may have stopped inside a frame, so nothing more can be sent
		return cause
	}
	if senderIsClosing {
		c.sendLastSettle(context.WithoutCancel(ctx))
	}
	c.link.Close(cause)
	return cause
}

// sendLastSettle comes as the sender closes. One that never came back would otherwise
// leave its records at the receiver for ever.
func (c *connection) sendLastSettle(ctx context.Context) {
	if c.settler.settle(ctx) == nil {
		_ = c.send(nil, c.outbox.tracker.stored().Settled) // failing that, the next hello says the same
	}
}

func (c *connection) write(ctx context.Context) error {
	tracker := c.outbox.tracker
	var alarm wait.Alarm
	for ctx.Err() == nil {
		clear(c.ops)
		plan, err := tracker.plan(c.ops)
		if err != nil {
			return err
		}
		c.ops = plan.Ops
		switch {
		case len(plan.Ops) > 0 || plan.Settled > c.settled:
			if err := c.send(plan.Ops, plan.Settled); err != nil {
				c.writeFailed = true
				return err
			}
		case plan.Load:
			if err := c.outbox.load(rules.LoadBytes); err != nil {
				return err
			}
		default:
			alarm.Wait(ctx, tracker.wakeWriter, plan.AskAt)
			c.outbox.waitForMoreToSend(ctx)
		}
	}
	return ctx.Err()
}

func (c *connection) send(ops []wire.Op, settled uint64) error {
	messages := make([]wire.Message, 0, len(ops)+1)
	for i := range ops {
		messages = append(messages, &ops[i])
	}
	if settled > c.settled { // last, so that it does not arrive well before a large operation
		messages = append(messages, &wire.Settle{UpTo: settled})
		c.settled = settled
	}
	return c.link.SendAll(messages, rules.AnswerTimeout)
}

func (c *connection) read(ctx context.Context) error {
	tracker := c.outbox.tracker
	var answers []*wire.Result
	dropsAreCleared := false
	extended := time.Now()
	for {
		var readErr error
		clear(answers)
		answers, readErr = c.readBurst(answers[:0])

		// A drop file that outlived its answers could run again in a wiped receiver (D4).
		if !dropsAreCleared && slices.ContainsFunc(answers, func(r *wire.Result) bool { return r.Status.Final() }) {
			if err := c.dropper.clear(ctx); err != nil {
				return err
			}
			dropsAreCleared = true
		}
		woken := c.outbox.pacer.beginWaking()
		takeErr := tracker.take(answers, woken)
		woken.endWaking()
		if err := errors.Join(takeErr, readErr); err != nil {
			return err
		}
		// A receiver that works through a backlog may answer for long without reading.
		if time.Since(extended) > time.Second {
			extended = time.Now()
			c.link.ExtendWrite(rules.AnswerTimeout)
		}
		for tracker.tooManyAnswers() {
			if !tracker.wakeReader.Wait(ctx) {
				return ctx.Err()
			}
		}
	}
}

// readBurst appends the next answer, and those that have arrived with it. They are
// valid even with an error.
func (c *connection) readBurst(answers []*wire.Result) ([]*wire.Result, error) {
	for len(answers) == 0 || c.link.Ready() {
		if _, err := c.link.Size(); err != nil {
			return answers, err
		}
		message, err := c.link.Read()
		if err != nil {
			return answers, err
		}
		answer, err := rules.CheckResult(message)
		if err != nil {
			return answers, err
		}
		answers = append(answers, answer)
	}
	return answers, nil
}
