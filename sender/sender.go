// Package sender hands operations to another app on the device, through a
// durable outbox.
//
// [Open] a sender, and [Enqueue] operations. Each is on disk when Enqueue
// returns, and takes effect once and in order, even if this process then dies or
// the receiver is closed for years. [Op.Wait] gives the result.
//
// There is no call that sends and waits in one, because repeating it after a
// time-out would create a second operation.
package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

const (
	// closeWait is how long Close waits for answers, before it leaves work in the drop folder.
	closeWait = 500 * time.Millisecond
	// Meanwhile it looks this often whether another process is waiting for the outbox.
	lookForOthersEvery = 10 * time.Millisecond
)

// Config describes a sender. Only Name and To are needed.
type Config struct {
	// Name is this app's name, and To the receiver's: 1 to 100 of a-z 0-9 . _ -,
	// starting and ending with a letter or digit.
	Name, To string
	// Dir is the root folder in which apps find each other. The default is
	// $HANDOFF_DIR, or else a fixed folder of the user's.
	Dir string
	// Path is the outbox's file. The default is Dir/data/Name/outbox-To.db.
	Path string
	// DB is the app's own database, to use in place of a file at Path; see
	// [EnqueueTx]. Close it after the sender. The library's buckets start with "handoff:".
	DB *bbolt.DB
	// Retention is how long a finished operation stays readable: 30 days by
	// default, and at least 24 hours.
	Retention time.Duration
	// MaxPending and MaxPendingBytes limit the operations that have no answer yet.
	// The defaults are a million, and 1 GiB of payloads. Nothing is ever evicted.
	MaxPending      int
	MaxPendingBytes int64

	// OnResult is given each final answer, in order, in the transaction that
	// records it. So its writes to tx happen once, even across a restart. If it
	// returns an error or panics, they are undone and the answer is offered again.
	// Later answers wait behind it without limit, so return nil for a refusal too.
	// It may be called again for an answer whose transaction was not committed.
	// Answers that a program with no OnResult takes are kept for it, for the retention period.
	OnResult func(tx *Tx, entry Entry) error
	// OnLost is called in the same way when the receiver turns out to have lost
	// operations that it had answered, because its store was wiped or restored
	// from a backup. Enqueue what brings it up to date, with [EnqueueTx].
	OnLost func(tx *Tx) error
	// OnStatus is called when the [Status] has changed, in order, on a goroutine of
	// its own and with no lock held. Changes that come quickly are merged. The
	// first call may come before Open has returned.
	OnStatus func(Status)

	// Logger gets failures, and never a payload. Nil logs nothing.
	Logger *slog.Logger
	// Now replaces the wall clock, for tests.
	Now func() time.Time
}

// A Sender delivers one app's operations to one receiver. It is safe for concurrent use.
type Sender struct {
	outbox   *outbox
	endpoint *endpoint.Endpoint // the receiver's
	settler  *settler
	dropper  *dropper
	reporter reporter

	stop      context.CancelFunc
	tasks     sync.WaitGroup
	closeOnce func() error // shutDown, once
}

// Open opens the outbox, and starts to deliver what it holds. The receiver need
// not be running. One process at a time can hold an outbox: Open waits for it
// until ctx's deadline, or 10 seconds if there is none, and then fails with
// [handoff.ErrInUse].
func Open(ctx context.Context, config Config) (*Sender, error) {
	s, err := open(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("opening the sender: %w", err)
	}
	life, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.closeOnce = sync.OnceValue(s.shutDown)
	s.reporter.start(s.outbox, config.OnStatus)
	s.outbox.store.Start()
	s.tasks.Go(func() { s.deliver(life) })
	s.tasks.Go(func() { s.settler.run(life) })
	s.tasks.Go(func() { s.stopWithStore(life) })
	return s, nil
}

func open(ctx context.Context, config Config) (*Sender, error) {
	if err := wire.CheckName(config.Name); err != nil {
		return nil, fmt.Errorf("Config.Name: %w", err)
	}
	root, err := endpoint.Root(config.Dir)
	if err != nil {
		return nil, err
	}
	receiver, err := endpoint.New(root, config.To)
	if err != nil {
		return nil, fmt.Errorf("Config.To: %w", err)
	}
	o, err := openOutbox(ctx, root, config)
	if err != nil {
		return nil, err
	}
	s := &Sender{outbox: o, endpoint: receiver}
	s.settler = &settler{
		outbox:    o,
		mu:        wait.NewMutex(),
		callbacks: callbacks{outbox: o, sender: s, onResult: config.OnResult, onLost: config.OnLost},
	}
	s.dropper = &dropper{
		outbox:   o,
		settler:  s.settler,
		endpoint: receiver,
		identity: o.tracker.stored().Identity,
		mu:       wait.NewMutex(),
	}
	return s, nil
}

// stopWithStore ends all waiting and sending if the store fails.
func (s *Sender) stopWithStore(life context.Context) {
	select {
	case <-life.Done():
	case <-s.outbox.store.Stopped():
		s.outbox.tracker.end(s.outbox.store.Err())
		s.stop()
	}
}

// Close stops the sender. It gives a running receiver half a second to answer
// what is pending, or less if another process waits for the outbox. It leaves the
// rest in the receiver's drop folder.
//
// It returns nil only if each pending operation is in that folder, or has been taken
// from it. The receiver then decides it even if this app never runs again. Two things
// can still make it wait for the next Open: its file is lost or damaged before the
// receiver reads it, or the receiver's store is wiped or restored.
//
// After an error the work waits in the outbox for the next Open, provided that the
// outbox's file is still there.
//
// Called from inside a handler or a transaction's callback, it returns [handoff.ErrNested].
func (s *Sender) Close() error {
	if store.CalledUnderWriteLock() {
		return fmt.Errorf("closing the sender: %w", handoff.ErrNested)
	}
	err := s.closeOnce()
	s.reporter.calls.Drain()
	return err
}

func (s *Sender) shutDown() error {
	o := s.outbox
	s.waitForLastAnswers()
	s.stop()
	s.tasks.Wait()
	ctx := context.Background()
	settleErr := s.settler.settle(ctx)
	o.closed.Store(true)
	// An empty job waits for a transaction that has enqueued and is still committing.
	err := cmp.Or(o.store.Write(ctx, func(*batch) error { return nil }), settleErr)
	if err == nil {
		err = s.dropper.verifyAndDrop(ctx)
	}
	s.dropper.close()
	o.tracker.end(handoff.ErrClosed)
	err = errors.Join(err, o.store.Close())
	switch {
	case errors.Is(err, handoff.ErrStopped): // its file may be gone
		return fmt.Errorf("closing the sender: %w", err)
	case err != nil:
		return fmt.Errorf("closing the sender (what is pending stays in the outbox): %w", err)
	}
	return nil
}

// waitForLastAnswers waits for those that are about to come, unless another process
// wants the outbox. That one will deliver the work.
func (s *Sender) waitForLastAnswers() {
	tracker := s.outbox.tracker
	limit := time.After(closeWait)
	lookForOthers := time.Tick(lookForOthersEvery)
	for tracker.expectsAnswers() {
		select {
		case <-tracker.wakeClose:
		case <-limit:
			return
		case <-lookForOthers:
			if s.outbox.store.IsWanted() {
				return
			}
		}
	}
}
