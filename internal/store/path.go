package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/localhandoff/handoff/internal/files"
)

// This file makes sure that the next Open, even after a power cut, finds all
// that this one has seen.

func errReplaced(path string) error {
	return fmt.Errorf("%s was deleted, moved or replaced while it was open", path)
}

// checkPath stops the store unless its file is still the one at its path. Writes
// to a deleted file succeed, and are lost when it is closed.
func (s *Store) checkPath() error {
	if !openFilesStay && files.IsGone(s.Path, s.identity) {
		return s.fail(errReplaced(s.Path))
	}
	return nil
}

// identifyAppsFile notes which file the app's database has open. bbolt does not
// say, but it keeps that file locked, so a file at the path that is not locked is another.
func (s *Store) identifyAppsFile() (err error) {
	if s.identity, err = os.Stat(s.Path); files.IsMissing(err) {
		return errReplaced(s.Path)
	}
	if err != nil || openFilesStay {
		return err
	}
	return catch(s.Path, func() error {
		other, err := bbolt.Open(s.Path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Nanosecond})
		switch {
		case errors.Is(err, bolterrors.ErrTimeout):
			return nil
		case err != nil:
			return explain(s.Path, err)
		}
		return errors.Join(errReplaced(s.Path), other.Close())
	})
}

// syncNewestCommit makes durable the commit on which a write transaction builds.
//
// A process that was killed before its last sync leaves a commit that can be seen,
// and that a power cut would still undo. So does a sync that failed, and then Linux
// also takes the page for written, so that no later sync looks at it. bbolt syncs
// a commit's data before it writes the meta page, so only that page is in doubt.
// Writing the same bytes again is harmless even if the write is torn.
func (s *Store) syncNewestCommit(tx *bbolt.Tx) error {
	file, err := files.Open(s.Path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	pageSize := s.db.Info().PageSize
	meta, at := findMeta(file, pageSize, tx.ID()-1)
	if meta == nil {
		return errReplaced(s.Path)
	}
	if _, err := file.WriteAt(meta, at); err != nil {
		return err
	}
	if err := s.db.Sync(); err != nil {
		return err
	}
	return files.SyncDir(filepath.Dir(s.Path))
}
