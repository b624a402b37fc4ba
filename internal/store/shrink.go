package store

import (
	"context"
	"errors"
	"os"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/files"
)

// The file is rewritten when it has this much free space, and at least twice as
// much as it has data. So the copying costs less than the writes that made it due.
const minWaste = 64 << 20

// shrink gives free space back, which bbolt never does. It runs between
// transactions, and a crash leaves either the old file or the whole new one.
func (s *Store) shrink(*Tx) error {
	if s.DB != nil {
		return nil
	}
	free, size := int64(s.db.Stats().FreeAlloc), int64(0)
	err := s.View(context.Background(), func(tx *Tx) error {
		size = tx.Bolt.Size()
		return nil
	})
	if err != nil || free < minWaste || free < 2*(size-free) {
		return err
	}
	if err := s.writeNew(func(db *bbolt.DB) error { return bbolt.Compact(db, s.db, 1<<20) }); err != nil {
		return explain(s.Path, err)
	}
	// Waiting for a reader could deadlock with an app that writes inside its View.
	if !s.swap.TryLock() {
		return os.Remove(s.Path + newSuffix)
	}
	defer s.swap.Unlock()
	// The new file must not take the place of a backup that has just been restored.
	if err := s.checkPath(); err != nil {
		return errors.Join(err, os.Remove(s.Path+newSuffix))
	}
	if err := s.db.Close(); err != nil {
		return s.fail(explain(s.Path, err))
	}
	replaceErr := explain(s.Path, files.Replace(s.Path+newSuffix, s.Path))
	if replaceErr != nil {
		if _, err := os.Lstat(s.Path + newSuffix); err != nil {
			return s.fail(replaceErr) // the rename happened, and may not be durable
		}
		// The old file is intact. What kept the new one from moving, such as a virus
		// scanner, may keep it from being deleted too. Then the next try deletes it.
		_ = os.Remove(s.Path + newSuffix)
	}
	s.lastCommit = 0 // a new file numbers its commits afresh
	return errors.Join(replaceErr, s.reopen())
}
