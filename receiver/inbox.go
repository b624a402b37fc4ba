package receiver

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/deaths"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/store/bolt"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/wire"
)

type inboxStore = store.Store[store.InboxTx, *batch]

// An inbox is the store, and all else that the streams of one receiver share.
type inbox struct {
	name         string
	failureWaits []time.Duration
	retention    time.Duration
	log          *slog.Logger
	life         context.Context // ends when shutdown begins

	store       *inboxStore
	deaths      *deaths.Tally
	externals   externals
	handling    atomic.Pointer[wire.Op] // whose handler holds the write lock
	afterCommit callback.Queue
	lateSettles lateSettles
}

// newInbox checks the config's settings, and fills in their defaults.
func newInbox(config Config) (*inbox, error) {
	retention, err := store.CheckRetention(config.Retention)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(config.FailureWaits, func(wait time.Duration) bool { return wait < 0 }) {
		return nil, errors.New("FailureWaits must not hold a negative wait")
	}
	log := callback.Logger(config.Logger)
	in := &inbox{
		name:         config.Name,
		failureWaits: slices.Clone(config.FailureWaits),
		retention:    retention,
		log:          log,
		externals:    externals{running: map[rules.Key]*wire.Op{}},
		afterCommit:  callback.Queue{Log: log},
		lateSettles:  lateSettles{arrived: wait.NewSignal()},
	}
	if in.failureWaits == nil {
		in.failureWaits = rules.DefaultFailureWaits
	}
	return in, nil
}

// openStore is the one place that chooses the database.
func (in *inbox) openStore(ctx context.Context, root string, config Config) error {
	if config.Path == "" && config.DB == nil {
		dir, err := endpoint.DataDir(root, in.name)
		if err != nil {
			return err
		}
		config.Path = filepath.Join(dir, "inbox.db")
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	// A receiver that is exiting lets go of its files one by one, so this waits a moment.
	options := bolt.Options{Path: config.Path, DB: config.DB, Wait: time.Second, Now: config.Now, Log: in.log}
	db, err := bolt.OpenInbox(ctx, options, in.name)
	if err != nil {
		return err
	}
	in.store, err = store.New(ctx, db, store.Options[store.InboxTx, *batch]{
		BeginBatch: in.beginBatch,
		Retention:  in.retention,
		Now:        config.Now,
		Log:        in.log,
	})
	return err
}

func (in *inbox) shuttingDown() bool { return in.life.Err() != nil }
