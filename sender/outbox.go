package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/store/bolt"
)

// openWait is how long Open waits for an outbox that another process holds.
const openWait = 10 * time.Second

// An outbox is what all parts of a sender share: the store, which has the operations
// on the disk, and the tracker, which knows where each of them is.
type outbox struct {
	from, to    string
	limit       rules.Tally // on the operations that have no answer
	hasOnResult bool
	log         *slog.Logger

	store   *store.Store[store.OutboxTx, *batch]
	tracker *tracker
	pacer   pacer
	closed  atomic.Bool // to new operations
}

func openOutbox(ctx context.Context, root string, config Config) (*outbox, error) {
	if config.MaxPending < 0 || config.MaxPendingBytes < 0 {
		return nil, errors.New("MaxPending and MaxPendingBytes must not be negative")
	}
	o := &outbox{
		from:        config.Name,
		to:          config.To,
		limit:       rules.Tally{Count: uint64(cmp.Or(config.MaxPending, 1_000_000)), Bytes: uint64(cmp.Or(config.MaxPendingBytes, 1<<30))},
		hasOnResult: config.OnResult != nil,
		log:         callback.Logger(config.Logger),
		pacer:       pacer{appHasDatabase: config.DB != nil},
	}
	if err := o.openStore(ctx, root, config); err != nil {
		return nil, err
	}
	if err := o.startTracking(ctx); err != nil {
		return nil, errors.Join(err, o.store.Abandon())
	}
	return o, nil
}

// openStore is the one place that chooses the database.
func (o *outbox) openStore(ctx context.Context, root string, config Config) error {
	retention, err := store.CheckRetention(config.Retention)
	if err != nil {
		return err
	}
	options := bolt.Options{Path: config.Path, DB: config.DB, Wait: openWait, Now: config.Now, Log: o.log}
	if options.Path == "" && options.DB == nil {
		if _, err := endpoint.DataDir(root, o.from); err != nil {
			return err
		}
		options.Path = endpoint.OutboxPath(root, o.from, o.to)
	}
	if deadline, ok := ctx.Deadline(); ok {
		options.Wait = time.Until(deadline)
	}
	if options.Now == nil {
		options.Now = time.Now
	}
	db, err := bolt.OpenOutbox(ctx, options, o.from, o.to)
	if err != nil {
		return err
	}
	o.store, err = store.New(ctx, db, store.Options[store.OutboxTx, *batch]{
		BeginBatch: o.beginBatch,
		Retention:  retention,
		Now:        options.Now,
		Log:        o.log,
	})
	return err
}

func (o *outbox) startTracking(ctx context.Context) error {
	err := o.store.Read(ctx, func(tx store.OutboxTx) error {
		o.tracker = newTracker(tx.State(), o.to, o.hasOnResult)
		return nil
	})
	if err != nil {
		return err
	}
	if o.hasOnResult {
		err := o.store.Write(ctx, func(b *batch) error {
			b.state.ExpectOnResult()
			return nil
		})
		if err != nil {
			return err
		}
	}
	return o.loadHead()
}

// readUnsettled returns the first of a span's unsettled operations, until they cost limit bytes.
func (o *outbox) readUnsettled(span rules.Span, limit int) (ops []*rules.Operation, err error) {
	err = o.store.Read(context.Background(), func(tx store.OutboxTx) error {
		for op := range tx.Unsettled(span) {
			ops = append(ops, op)
			o.store.NoteWork(op.Cost())
			limit -= op.Cost()
			if limit <= 0 {
				break
			}
		}
		return nil
	})
	return ops, err
}

// load takes about limit bytes of operations from NotLoaded to Ready, as far as there is room.
func (o *outbox) load(limit int) error {
	span, room := o.tracker.notLoaded()
	if span.IsEmpty() || room <= 0 {
		return nil
	}
	ops, err := o.readUnsettled(span, min(limit, room))
	for _, op := range ops {
		if op.StandIn {
			o.log.Error("an entry of the outbox is damaged", "file", o.store.Path(), "id", op.ID)
		}
	}
	o.tracker.load(ops)
	return err
}

// loadHead makes sure of the one operation that [Status] shows.
func (o *outbox) loadHead() error {
	if o.tracker.status().Head != "" {
		return nil
	}
	return o.load(1)
}

// warn logs the failure of work that nobody waits for, unless that was only cut short.
func (o *outbox) warn(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		o.log.Warn(what, "to", o.to, "error", err)
	}
}

func find(tx store.OutboxTx, id handoff.ID) (rules.Entry, error) {
	entry, found := tx.Find(string(id))
	if !found {
		return entry, fmt.Errorf("operation %q: %w", id, handoff.ErrNotFound)
	}
	return entry, nil
}
