package bolt

import (
	"fmt"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/store/bolt/pages"
)

// This file makes sure that the next Open, even after a power cut, finds all
// that this one has seen.

func errReplaced(path string) error {
	return fmt.Errorf("%s was deleted, moved or replaced while it was open", path)
}

// isGone reports whether the store's file is no longer the one at its path. Writes
// to a deleted file succeed, and are lost when it is closed.
func (d *db) isGone() bool { return !openFilesStay && files.IsGone(d.path, d.identity) }

// checkPath comes before a write.
func (d *db) checkPath() error {
	if d.isGone() {
		return failure(errReplaced(d.path))
	}
	return nil
}

// confirmPath comes after a write, and before anything is acknowledged.
func (d *db) confirmPath() error {
	if d.isGone() {
		return &store.Failure{Err: errReplaced(d.path), Uncertain: true}
	}
	return nil
}

// syncNewestCommit makes durable the commit on which a write transaction builds.
//
// A process that was killed before its last sync leaves a commit that can be seen,
// and that a power cut would still undo. So does a sync that failed, and then Linux
// also takes the page for written, so that no later sync looks at it. bbolt syncs
// a commit's data before it writes the meta page, so only that page is in doubt.
func (d *db) syncNewestCommit(native *bbolt.Tx) error {
	file, err := files.Open(d.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	snapshot, found := pages.Find(file, d.pageSize, native.ID()-1)
	if !found {
		return errReplaced(d.path)
	}
	if err := snapshot.RewriteMeta(file); err != nil {
		return err
	}
	if err := d.bolt.Sync(); err != nil {
		return err
	}
	return files.SyncDir(filepath.Dir(d.path))
}
