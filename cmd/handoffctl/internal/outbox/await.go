package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/sender"
)

const (
	// A turn with the outbox is long enough for a quick receiver to answer everything.
	turnBase  = 250 * time.Millisecond
	turnPerOp = 50 * time.Microsecond
	turnMost  = 10 * time.Second

	tick = 10 * time.Millisecond
)

// Answers is how far some operations have got.
type Answers struct {
	IDs   []handoff.ID
	Final []sender.Entry // of the first IDs, without payloads; the others are pending
	Why   error          // that the others are pending, if that is known
	Lost  bool           // the receiver has lost earlier operations; see [sender.Status]
}

// Done reports whether every operation has its answer.
func (a *Answers) Done() bool { return len(a.Final) == len(a.IDs) }

// Entry returns the state of the operation at index i.
func (a *Answers) Entry(i int) sender.Entry {
	if i < len(a.Final) {
		return a.Final[i]
	}
	return sender.Entry{ID: a.IDs[i], Err: handoff.ErrPending}
}

// Await calls start with the outbox, and then waits up to limit for the answers
// to the operations that start names, oldest first. It tells progress how many
// are answered. It returns answers unless start failed or did not run, and may
// return an error with them.
func (b Box) Await(ctx context.Context, limit time.Duration, progress func(int), start func(*sender.Sender) ([]handoff.ID, error)) (*Answers, error) {
	w := &waiter{box: b, progress: progress}
	started := false
	err := w.use(ctx, b.Patience, func(s *sender.Sender) error {
		ids, err := start(s)
		if err != nil {
			return err
		}
		started = true
		w.deadline = time.Now().Add(limit)
		w.IDs, w.Final = ids, make([]sender.Entry, 0, len(ids))
		if err := w.turn(ctx, s, len(ids), limit); err != nil {
			return err
		}
		if w.Done() {
			// Answers that the outbox had stored need no connection, but only one reveals a loss.
			awaitConnection(ctx, s)
		}
		return nil
	})
	if !started {
		return nil, err
	}
	for last := false; err == nil && !last && !w.Done(); {
		answered := w.watch(ctx)
		last = w.over(ctx)
		switch {
		case answered > len(w.Final):
			err = w.fetch(ctx, answered)
		case !last:
			err = w.resend(ctx)
		}
	}
	return &w.Answers, err
}

// A waiter alternates between turns with the outbox and watching the receiver without it.
type waiter struct {
	Answers
	box      Box
	deadline time.Time
	progress func(int)

	head         handoff.ID // the outbox's oldest pending operation after the last turn
	disconnected bool       // a connection has failed, during the last turn or since
	resends      wait.Backoff
}

// over reports whether the time is up, or the command has been interrupted.
func (w *waiter) over(ctx context.Context) bool {
	return ctx.Err() != nil || !time.Now().Before(w.deadline)
}

// use is [Box.Use], and notes how the outbox was left.
func (w *waiter) use(ctx context.Context, patience time.Duration, fn func(*sender.Sender) error) error {
	box := w.box
	box.Patience = patience
	var used *sender.Sender
	err := box.Use(ctx, func(s *sender.Sender) error {
		used = s
		return fn(s)
	})
	if used != nil {
		status := used.Status() // only now, since a sender still delivers while it closes
		w.head = status.Head
		w.Lost = w.Lost || status.Lost
	}
	return err
}

// fetch takes a turn for answers that the receiver is known to have. Those are
// worth passing the deadline for, and even an interrupt if the outbox is free.
func (w *waiter) fetch(ctx context.Context, answered int) error {
	patience := w.box.Patience
	if ctx.Err() != nil {
		ctx, patience = context.WithoutCancel(ctx), Brief
	}
	return w.use(ctx, patience, func(s *sender.Sender) error { return w.turn(ctx, s, answered, turnMost) })
}

// resend takes a turn that is not worth passing the deadline for.
func (w *waiter) resend(ctx context.Context) error {
	err := w.use(ctx, min(w.box.Patience, time.Until(w.deadline)), func(s *sender.Sender) error {
		return w.turn(ctx, s, len(w.IDs), time.Until(w.deadline))
	})
	if errors.Is(err, handoff.ErrInUse) {
		return nil // whoever holds the outbox is delivering
	}
	return err
}

// turn collects answers from the outbox until it has want of them.
func (w *waiter) turn(ctx context.Context, s *sender.Sender, want int, limit time.Duration) (err error) {
	w.Why = Deliver(ctx, s, limit, func() bool {
		err = w.collect(s)
		return err != nil || len(w.Final) >= want
	})
	w.disconnected = w.Why != nil && !w.putOff()
	return err
}

func (w *waiter) putOff() bool {
	_, putOff := errors.AsType[*handoff.RetryError](w.Why)
	return putOff
}

// awaitConnection gives a sender a moment to end its first attempt to connect.
func awaitConnection(ctx context.Context, s *sender.Sender) {
	ctx, cancel := context.WithTimeout(ctx, lookLeast)
	defer cancel()
	for {
		status := s.Status()
		if status.Connected || status.Err != nil || !wait.Sleep(ctx, time.Millisecond) {
			return
		}
	}
}

func (w *waiter) collect(s *sender.Sender) error {
	for !w.Done() {
		entry, err := s.Get(w.IDs[len(w.Final)])
		if err != nil {
			return err
		}
		if errors.Is(entry.Err, handoff.ErrPending) {
			break
		}
		entry.Payload = nil
		w.Final = append(w.Final, entry)
	}
	w.progress(len(w.Final))
	return nil
}

// Deliver lets the sender work for one turn: until enough returns true, the
// receiver stops taking work, or the time is up. It returns what holds the
// work up, if that is known.
func Deliver(ctx context.Context, s *sender.Sender, limit time.Duration, enough func() bool) (why error) {
	ctx, cancel := context.WithTimeout(ctx, min(limit, turnMost, turnBase+time.Duration(s.Status().Pending)*turnPerOp))
	defer cancel()
	for {
		status := s.Status() // first, so that enough sees all that came before it
		why = status.Err
		if why == nil && status.HeadErr != nil {
			why = fmt.Errorf("the receiver put off %q: %w", status.Head, status.HeadErr)
		}
		if enough() || why != nil || ctx.Err() != nil {
			return why
		}
		moment, cancel := context.WithTimeout(ctx, tick)
		_ = s.Flush(moment) // a sleep that ends with the last answer; a failure shows in the status
		cancel()
	}
}
