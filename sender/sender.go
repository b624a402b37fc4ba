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
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

const (
	openWait  = 10 * time.Second       // for an outbox that another process holds
	closeWait = 500 * time.Millisecond // for answers, before work is left in the drop folder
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
	config   Config
	log      *slog.Logger
	store    *store.Store
	endpoint *endpoint.Endpoint
	identity [16]byte

	closed    atomic.Bool // to new operations
	stop      context.CancelFunc
	tasks     sync.WaitGroup
	close     func() error
	callbacks callback.Queue

	toSend    wait.Signal   // there may be something to send
	toRecord  wait.Signal   // there may be something to store
	hasRoom   wait.Signal   // answers have been stored
	progress  wait.Signal   // Close may have waited long enough
	recording chan struct{} // a lock for which a context can stop waiting
	offers    offers
	loading   sync.Mutex // keeps Cancel out between reading the queue and filling the window

	dropping      sync.Mutex // guards the outbox's files in the drop folder, and these:
	listAfter     time.Time  // when that folder is next worth searching for files that were set aside
	dropsVerified bool       // the files that the outbox has noted were found there, or dropped again

	mu          sync.Mutex
	stored      state // as of the last commit
	window      window
	unstored    []*item // answered, and not yet recorded
	waiters     map[uint64]*waiter
	told        map[uint64]string // refusals that Wait has returned and that are not yet released, by stamp
	oldest      time.Time         // when the first of unstored or told came
	urgent      bool              // OnResult is waiting for some of unstored
	timed       bool              // keepRecords has set its timer, and needs no signal
	answerBytes int               // in the bodies and messages of unstored
	drained     int64             // bytes finished since the store was last tidied
	peer        peer
	reported    reported
	callbackErr error
	ended       error // why no more answers will come
}

// Open opens the outbox, and starts to deliver what it holds. The receiver need
// not be running. One process at a time can hold an outbox: Open waits for it
// until ctx's deadline, or 10 seconds if there is none, and then fails with
// [handoff.ErrInUse].
func Open(ctx context.Context, config Config) (*Sender, error) {
	config.MaxPending = cmp.Or(config.MaxPending, 1_000_000)
	config.MaxPendingBytes = cmp.Or(config.MaxPendingBytes, 1<<30)
	s := &Sender{
		config: config, toSend: wait.NewSignal(), toRecord: wait.NewSignal(), progress: wait.NewSignal(), hasRoom: wait.NewSignal(),
		recording: make(chan struct{}, 1), waiters: map[uint64]*waiter{}, told: map[uint64]string{},
	}
	if err := s.open(ctx); err != nil {
		if s.store != nil {
			err = errors.Join(err, s.store.Abort())
		}
		return nil, fmt.Errorf("opening the sender: %w", err)
	}
	life, stop := context.WithCancel(context.Background())
	s.stop, s.close = stop, sync.OnceValue(s.shutDown)
	s.store.Start()
	s.tasks.Go(func() { s.deliver(life) })
	s.tasks.Go(func() { s.keepRecords(life) })
	return s, nil
}

func (s *Sender) open(ctx context.Context) error {
	c := s.config
	if c.MaxPending < 0 || c.MaxPendingBytes < 0 {
		return errors.New("MaxPending and MaxPendingBytes must not be negative")
	}
	if err := wire.CheckName(c.Name); err != nil {
		return fmt.Errorf("Config.Name: %w", err)
	}
	root, err := endpoint.Root(c.Dir)
	if err != nil {
		return err
	}
	if s.endpoint, err = endpoint.New(root, c.To); err != nil {
		return fmt.Errorf("Config.To: %w", err)
	}
	if c.Path == "" && c.DB == nil {
		if _, err := endpoint.DataDir(root, c.Name); err != nil {
			return err
		}
		c.Path = endpoint.OutboxPath(root, c.Name, c.To)
	}
	patience := openWait
	if deadline, ok := ctx.Deadline(); ok {
		patience = time.Until(deadline)
	}
	s.store, err = store.Open(ctx, store.Options{
		Path: c.Path, DB: c.DB, Wait: patience,
		Name: "outbox:" + c.Name + ":" + c.To, Tables: tables, Init: newOutbox, Reload: s.reload, Prune: s.prune,
		Retention: c.Retention, Now: c.Now, Log: c.Logger,
	})
	if err != nil {
		return err
	}
	s.log, s.callbacks.Log = s.store.Log, s.store.Log
	err = s.update(ctx, func(o *outbox) error {
		if c.OnResult != nil {
			o.watched, o.unseen = true, tally{}
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.identity, s.offers.behind = s.stored.identity, true
	s.window = window{answered: s.stored.settled, loaded: s.stored.settled, count: s.stored.finished}
	return s.load(oldestOnly)
}

// Close stops the sender. It gives a running receiver half a second to answer
// what is pending, and leaves the rest in the receiver's drop folder.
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
	if store.Committing() {
		return fmt.Errorf("closing the sender: %w", handoff.ErrNested)
	}
	err := s.close()
	s.callbacks.Drain()
	return err
}

func (s *Sender) shutDown() error {
	s.linger()
	s.stop()
	s.tasks.Wait()
	ctx := context.Background()
	err := s.record(ctx)
	s.closed.Store(true)
	// This also waits for a transaction that has enqueued and is still committing.
	err = cmp.Or(s.update(ctx, func(*outbox) error { return nil }), err)
	if err == nil {
		s.dropsVerified = false
		err = s.drop(ctx)
	}
	s.end(handoff.ErrClosed)
	err = errors.Join(err, s.store.Close())
	switch {
	case errors.Is(err, handoff.ErrStopped): // its file may be gone
		return fmt.Errorf("closing the sender: %w", err)
	case err != nil:
		return fmt.Errorf("closing the sender (what is pending stays in the outbox): %w", err)
	}
	return nil
}

// linger waits for answers that are about to come.
func (s *Sender) linger() {
	for limit := time.After(closeWait); ; {
		s.mu.Lock()
		hopeful := s.pending() > 0 && s.ended == nil && s.peer.err == nil && s.window.why == nil
		s.mu.Unlock()
		if !hopeful {
			return
		}
		select {
		case <-s.progress:
		case <-limit:
			return
		}
	}
}

func (s *Sender) pending() int { return int(s.stored.enqueued - s.window.count) }
