// Package receiver takes operations from other apps on the device, and gives
// each its effect once.
//
// [Open] a receiver, register a handler for each kind with [Handle], and call
// [Receiver.Serve]. A handler's writes and its result are committed together. A
// repeat of the operation gets the stored result, and the handler does not run.
package receiver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/deaths"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/wait"
)

// Config describes a receiver. Only Name is needed.
type Config struct {
	// Name is how senders address this app: 1 to 100 of a-z 0-9 . _ -, starting
	// and ending with a letter or digit, such as "org.example.notes".
	Name string
	// Dir is the root folder in which apps find each other. The default is
	// $HANDOFF_DIR, or else a fixed folder of the user's.
	Dir string
	// Path is the store's file. The default is Dir/data/Name/inbox.db.
	Path string
	// DB is the app's own database, to use in place of a file at Path. Close it
	// after the receiver. The library's buckets start with "handoff:".
	DB *bbolt.DB
	// Retention is the least time for which a result is kept: 30 days by default,
	// and at least 24 hours. A result that its sender has not yet collected is
	// kept however long that takes.
	Retention time.Duration
	// FailureWaits are the waits after a handler's first error, its second, and so
	// on. The error after the last wait is final. A panic gets only the first two.
	// The default is ten waits that grow from 0.1 s and add up to a minute. With an
	// empty list that is not nil, the first error is final.
	FailureWaits []time.Duration
	// Logger gets failures and slow handlers, and never a payload. Nil logs nothing.
	Logger *slog.Logger
	// Now replaces the wall clock, for tests.
	Now func() time.Time
}

// A Receiver holds an app's name and its store. It is safe for concurrent use.
type Receiver struct {
	inbox    *inbox
	endpoint *endpoint.Endpoint
	lock     io.Closer // on the name
	listener *endpoint.Listener

	mu       sync.RWMutex
	handlers map[string]*handler
	serving  bool

	memory      *budget
	lookAtDrops wait.Signal
	checkDue    wait.Signal // see maintainEndpoint

	beginShutdown context.CancelFunc // ends inbox.life
	work          sync.WaitGroup     // Serve and Apply
	closeOnce     func() error       // closeAll, once
}

// Open takes the name, opens the store and starts to listen. Senders that
// connect wait until [Receiver.Serve] is called. If another receiver has the
// name, Open fails at once with [handoff.ErrInUse].
func Open(ctx context.Context, config Config) (*Receiver, error) {
	in, err := newInbox(config)
	if err != nil {
		return nil, fmt.Errorf("opening the receiver: %w", err)
	}
	r := &Receiver{
		inbox:       in,
		handlers:    map[string]*handler{},
		memory:      newBudget(),
		lookAtDrops: wait.NewSignal(),
		checkDue:    wait.NewSignal(),
	}
	if err := r.open(ctx, config); err != nil {
		closeErr := r.closeAll((*inboxStore).Abandon)
		return nil, fmt.Errorf("opening the receiver: %w", errors.Join(err, closeErr))
	}
	in.life, r.beginShutdown = context.WithCancel(context.Background())
	r.closeOnce = sync.OnceValue(func() error { return r.closeAll((*inboxStore).Close) })
	in.store.Start()
	return r, nil
}

func (r *Receiver) open(ctx context.Context, config Config) error {
	root, err := endpoint.Root(config.Dir)
	if err != nil {
		return err
	}
	r.endpoint, err = endpoint.New(root, config.Name)
	if err != nil {
		return err
	}
	r.lock, err = r.endpoint.Lock()
	if err != nil {
		return err
	}
	if err := r.inbox.openStore(ctx, root, config); err != nil {
		return err
	}
	if err := r.lowerReceipts(ctx); err != nil {
		return err
	}
	r.inbox.deaths, err = deaths.Open(filepath.Join(r.endpoint.Dir(), "deaths"))
	if err != nil { // a receiver must be able to start on a full disk
		r.inbox.log.Warn("cannot keep count of the handlers in which the process dies", "error", err)
	}
	r.listener, err = r.endpoint.Listen()
	return err
}

// closeAll gives up the name last, so that its next holder finds the store free.
func (r *Receiver) closeAll(closeStore func(*inboxStore) error) (err error) {
	if r.listener != nil {
		_ = r.listener.Close() // Serve may have closed it
	}
	if r.inbox.store != nil {
		err = closeStore(r.inbox.store)
	}
	if r.inbox.deaths != nil {
		err = errors.Join(err, r.inbox.deaths.Close())
	}
	if r.lock != nil {
		err = errors.Join(err, r.lock.Close())
	}
	return err
}

// Serve answers senders, and runs what they left while the app was closed. It
// may be called once. It returns nil when ctx ends or [Receiver.Close] is called,
// after the handlers that are running have returned. It returns an error if the
// store fails; close the receiver then, and open it again.
func (r *Receiver) Serve(ctx context.Context) error {
	r.mu.Lock()
	again := r.serving
	r.serving = true
	r.mu.Unlock()
	if again {
		return errors.New("the receiver's Serve was called twice")
	}
	if r.enter() != nil {
		return nil //nolint:nilerr // Close came first, which ends Serve as it would have later
	}
	defer r.work.Done()
	stopWatching := context.AfterFunc(ctx, r.beginShutdown)
	defer stopWatching()

	var tasks sync.WaitGroup
	tasks.Go(func() { r.accept(&tasks) })
	tasks.Go(r.watchDrops)
	tasks.Go(r.inbox.keepStoringSettles)
	err := r.maintainEndpoint()
	r.beginShutdown()
	_ = r.listener.Close()
	tasks.Wait()
	r.inbox.storeSettles()
	if err != nil {
		return fmt.Errorf("serving %s: %w", r.inbox.name, err)
	}
	return nil
}

// enter counts a piece of work for which Close must wait.
func (r *Receiver) enter() error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.inbox.shuttingDown() {
		return handoff.ErrClosed
	}
	r.work.Add(1)
	return nil
}

// Close stops serving, waits for running handlers and callbacks, and gives up
// the name. Operations that are not yet committed are sent again later. Called
// from inside a handler it returns [handoff.ErrNested]; use [Tx.AfterCommit].
func (r *Receiver) Close() error {
	if store.CalledUnderWriteLock() || callback.Within(inAppCode) {
		return fmt.Errorf("closing the receiver: %w", handoff.ErrNested)
	}
	r.mu.Lock()
	r.beginShutdown()
	r.mu.Unlock()
	r.work.Wait()
	r.inbox.afterCommit.Drain() // while the callbacks can still use the store
	err := r.closeOnce()
	r.inbox.afterCommit.Drain() // an Update may have come in between
	return err
}

// inAppCode runs the app's code that Close waits for and that holds no write lock:
// a decoder, an external handler or a View. Close finds this function on the stack.
func inAppCode(fn func()) { fn() }
