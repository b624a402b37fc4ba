package bolt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/callback"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/store/bolt/pages"
	"github.com/localhandoff/handoff/internal/wait"
)

// This file verifies the pages of an open store: after a panic, and in the background.

// The tree of a file up to this size is verified at open, which takes a few
// milliseconds. That of a larger one is verified soon after.
const (
	verifiedAtOpen = 16 << 20
	verifyAfter    = time.Second
	verifyGivesWay = 16 // commits, after which it tries again later
)

// guard runs code that reads the file through bbolt, in a transaction or else with
// native nil. It turns a panic into a *[store.Failure].
func (d *db) guard(native *bbolt.Tx, fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch value := recover().(type) {
		case nil:
		case store.Aborted:
			err = failure(explain(d.path, value.Err))
		default:
			err = failure(d.explainPanic(native, callback.NewPanic(value)))
		}
	}()
	return fn()
}

// explainPanic returns the damage that has made the library or bbolt panic. If the
// file is sound, the panic is a bug.
func (d *db) explainPanic(native *bbolt.Tx, panicked *callback.Panic) error {
	if err := d.verifyPages(native, nil); isDamage(err) {
		return explain(d.path, err)
	}
	d.log.Error("code in a transaction did not return", "error", panicked, "stack", panicked.Stack)
	return fmt.Errorf("%s: code in a transaction did not return (%w)", d.path, panicked)
}

// Verify follows each panic of the app's code. So that a handler with a bug cannot
// keep a large store busy, a finding of no damage stands for ten times as long as it took.
func (t *tx) Verify() {
	began := time.Now()
	if until := t.db.soundUntil.Load(); until != nil && began.Before(*until) {
		return
	}
	if err := t.db.verifyPages(t.native, nil); isDamage(err) {
		panic(store.Aborted{Err: err})
	}
	t.db.soundUntil.Store(new(time.Now().Add(10 * time.Since(began))))
}

// verifyPages verifies the commit on which a transaction builds, or else the newest.
func (d *db) verifyPages(native *bbolt.Tx, giveUp func() bool) error {
	if d.pageSize == 0 || d.isGone() {
		return errors.New("the store has no file to verify")
	}
	file, err := files.Open(d.path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if native != nil && native.DB() != nil {
		return snapshotOf(native, file, d.pageSize).Verify(file, giveUp)
	}
	snapshots := pages.Snapshots(file, d.pageSize)
	if len(snapshots) == 0 {
		return pages.Damage("neither meta page is whole")
	}
	return snapshots[0].Verify(file, giveUp)
}

// snapshotOf returns the commit on which an open transaction builds.
func snapshotOf(native *bbolt.Tx, file io.ReaderAt, pageSize int) pages.Snapshot {
	commit := native.ID()
	if native.Writable() {
		commit--
	}
	if snapshot, found := pages.Find(file, pageSize, commit); found {
		return snapshot
	}
	// Later commits have overwritten its meta page, and their lists of free pages do not fit its tree.
	return pages.Snapshot{
		Commit:   commit,
		PageSize: pageSize,
		Pages:    uint64(native.Size()) / uint64(pageSize),
		Root:     uint64(native.Cursor().Bucket().Root()),
		Freelist: pages.NoFreelist,
	}
}

// Verify covers a file of the store's own that was too large to verify at open. It
// waits a moment first, so that a program that soon exits does not pay for it.
func (d *db) Verify(ctx context.Context) error {
	if !d.needsVerifying {
		return nil
	}
	backoff := wait.Backoff{First: verifyAfter, Max: time.Hour}
	for wait.Sleep(ctx, backoff.Next()) {
		if err := d.verifyLive(ctx); !errors.Is(err, pages.ErrGaveUp) {
			return err
		}
	}
	return nil
}

// verifyLive verifies a snapshot, unless it has to give way to commits: no page
// that they free can be used again until the snapshot ends.
func (d *db) verifyLive(ctx context.Context) error {
	before := d.commits.Load()
	giveUp := func() bool { return ctx.Err() != nil || d.commits.Load()-before > verifyGivesWay }
	return d.read(context.Background(), func(t *tx) error {
		err := d.verifyPages(t.native, giveUp)
		if isDamage(err) {
			return failure(explain(d.path, err))
		}
		return err
	})
}
