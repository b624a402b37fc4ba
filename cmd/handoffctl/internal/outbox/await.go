package outbox

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"time"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/peer"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/sender"
)

const (
	// A turn with the outbox is long enough for a quick receiver to answer everything.
	turnBase  = 250 * time.Millisecond
	turnPerOp = 50 * time.Microsecond
	turnMost  = 10 * time.Second

	tick      = 10 * time.Millisecond
	pollMost  = 250 * time.Millisecond
	watchMost = 30 * time.Second // a drop file may be lost, and only a turn replaces it
)

// Answers is how far some operations have got.
type Answers struct {
	IDs   []handoff.ID
	Final []sender.Entry // of the first IDs, without payloads; the others are pending
	Why   error          // that the others are pending, if that is known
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
	var w *waiter
	err := b.Use(ctx, func(s *sender.Sender) error {
		ids, err := start(s)
		if err != nil {
			return err
		}
		w = &waiter{Box: b, deadline: time.Now().Add(limit), progress: progress}
		w.IDs, w.Final = ids, make([]sender.Entry, 0, len(ids))
		return w.turn(ctx, s, len(ids), limit)
	})
	if w == nil {
		return nil, err
	}
	for last := false; err == nil && !last && !w.Done(); {
		want := w.watch(ctx)
		if last = ctx.Err() != nil || !time.Now().Before(w.deadline); !last {
			want = len(w.IDs)
		} else if want == len(w.Final) {
			break
		}
		turn := ctx
		if ctx.Err() != nil {
			// What has been answered should not be reported as pending, if the outbox is free.
			turn, b.Patience = context.WithoutCancel(ctx), Brief
		}
		err = b.Use(turn, func(s *sender.Sender) error { return w.turn(turn, s, want, turnMost) })
	}
	return &w.Answers, err
}

type waiter struct {
	Box
	Answers
	deadline time.Time
	progress func(int)
}

// turn collects answers from the outbox until it has want of them.
func (w *waiter) turn(ctx context.Context, s *sender.Sender, want int, limit time.Duration) (err error) {
	w.Why = Deliver(ctx, s, limit, func() bool {
		err = w.collect(s)
		return err != nil || len(w.Final) >= want
	})
	return err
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
		if why = status.Err; why == nil && status.HeadErr != nil {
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

// watch waits, without the outbox, while the receiver works through its drop
// folder. It returns how many operations seem to be answered. Only the outbox
// can say so for sure, since a lookup does not compare content.
func (w *waiter) watch(ctx context.Context) (answered int) {
	answered = len(w.Final)
	end := time.Now().Add(min(watchMost, time.Until(w.deadline)))
	for pause := tick; ; pause = min(2*pause, pollMost) {
		wait.Sleep(ctx, min(pause, time.Until(end)))
		// The last look comes after the time is up, or after an interrupt.
		last := ctx.Err() != nil || !time.Now().Before(end)
		asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), Brief)
		err := peer.Ask(asking, w.Root, w.From, w.To, func(c *peer.Conn) error {
			n, err := countAnswered(c, w.IDs[answered:])
			answered += n
			return err
		})
		cancel()
		if _, putOff := errors.AsType[*handoff.RetryError](w.Why); err != nil || !putOff {
			w.Why = err
		}
		if w.progress(answered); answered == len(w.IDs) || last {
			return answered
		}
	}
}

// countAnswered bisects, since operations are answered in order.
func countAnswered(c *peer.Conn, ids []handoff.ID) (n int, failure error) {
	n = sort.Search(len(ids), func(i int) bool {
		result, err := c.Lookup(string(ids[i]))
		if err != nil {
			failure = err
		}
		return err != nil || !result.Status.Final()
	})
	return n, failure
}
