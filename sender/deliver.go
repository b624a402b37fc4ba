package sender

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/internal/link"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

const (
	// However fast operations are enqueued or cancelled, the receiver is not dialled,
	// nor new work dropped, more often than this.
	dialEvery = 20 * time.Millisecond
	dropEvery = time.Second
)

// deliver keeps a connection to the receiver, and uses the drop folder while it cannot.
func (s *Sender) deliver(ctx context.Context) {
	o := s.outbox
	var backoff wait.Backoff
	var dropped time.Time
	var alarm wait.Alarm
	for ctx.Err() == nil {
		began := time.Now()
		answeredBefore := o.tracker.pending().After
		welcomed, err := s.connect(ctx)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, rules.ErrReconnect) {
			o.tracker.disconnected(nil)
			wait.Sleep(ctx, dialEvery) // so that a run of cancellations shares one new connection
			continue
		}
		isNews := o.tracker.disconnected(err)
		if isNews {
			o.log.Debug("not connected", "to", o.to, "error", err)
		}

		pending := o.tracker.pending()
		gotAnswers := pending.After > answeredBefore
		lastedLong := time.Since(began) > wire.HelloTimeout
		if welcomed && (gotAnswers || lastedLong) {
			backoff.Reset()
		} else if !pending.IsEmpty() && time.Since(dropped) >= dropEvery {
			dropped = time.Now()
			dropErr := s.dropper.drop(ctx)
			o.warn(ctx, "cannot leave work in the drop folder", dropErr)
		}

		if errors.Is(err, rules.ErrBusy) {
			o.tracker.waitForWork(ctx) // an idle connection would only push another out (S15)
		}
		retryAt := time.Now().Add(backoff.Next())
		soonest := time.Now().Add(dialEvery)
		alarm.Wait(ctx, o.tracker.wakeWriter, retryAt)
		wait.Sleep(ctx, time.Until(soonest))
		loadErr := o.loadHead()
		o.warn(ctx, "cannot read the outbox", loadErr)
	}
}

// connect runs one connection until it fails or ctx ends.
func (s *Sender) connect(ctx context.Context) (welcomed bool, err error) {
	hello, err := s.settler.settleForHello(ctx) // first, since it may run the app's callbacks
	if err != nil {
		return false, err
	}
	dialling, cancel := context.WithTimeout(ctx, wire.HelloTimeout)
	conn, err := s.endpoint.Dial(dialling)
	cancel()
	if err != nil {
		return false, err
	}
	alive, hangUp := context.WithCancel(ctx)
	defer hangUp()
	c := &connection{outbox: s.outbox, settler: s.settler, dropper: s.dropper, link: link.New(alive, conn)}

	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() }) // ends the wait for welcome
	err = c.greet(ctx, hello)
	stopWatching()
	welcomed = err == nil
	if welcomed {
		err = c.run(alive, hangUp)
	} else {
		c.link.Close(err)
	}
	return welcomed, fmt.Errorf("connection to %s: %w", s.outbox.to, err)
}
