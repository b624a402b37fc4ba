package bolt

import (
	"cmp"
	"os"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/files"
)

// The file is rewritten when it has this much free space, and at least twice as
// much as it has data. So the copying costs less than the writes that made it due.
const minWaste = 64 << 20

// Compact rewrites a file of the store's own, since bbolt never gives space back.
// A crash leaves either the old file or the whole new one.
func (d *db) Compact() error {
	if d.shared {
		return nil
	}
	d.writing.Lock()
	defer d.writing.Unlock()
	if err := d.readyToWrite(); err != nil {
		return err
	}
	if wasteful, err := d.isWasteful(); !wasteful {
		return err
	}
	err := d.writeNew(func(smaller *bbolt.DB) error { return bbolt.Compact(smaller, d.bolt, 1<<20) })
	if err != nil {
		return err
	}
	// Waiting for a reader could deadlock with an app that writes inside its View.
	if !d.replacing.TryLock() {
		return os.Remove(d.path + newSuffix)
	}
	defer d.replacing.Unlock()
	return d.replaceWithNew()
}

func (d *db) isWasteful() (wasteful bool, err error) {
	free := int64(d.bolt.Stats().FreeAlloc)
	err = d.peek(func(native *bbolt.Tx) { wasteful = free >= minWaste && free >= 2*(native.Size()-free) })
	return wasteful, err
}

func (d *db) replaceWithNew() error {
	newPath := d.path + newSuffix
	// The new file must not take the place of a backup that has just been restored.
	if err := d.checkPath(); err != nil {
		_ = os.Remove(newPath)
		return err
	}
	if err := d.bolt.Close(); err != nil {
		return failure(explain(d.path, err))
	}
	replaceErr := explain(d.path, files.Replace(newPath, d.path))
	if replaceErr != nil {
		if _, err := os.Lstat(newPath); err != nil {
			return failure(replaceErr) // the rename happened, and may not be durable
		}
		// The old file is intact. What kept the new one from moving, such as a virus
		// scanner, may keep it from being deleted too. Then the next try deletes it.
		_ = os.Remove(newPath)
	}
	d.lastCommit = 0 // a new file numbers its commits afresh
	return cmp.Or(d.reopen(), replaceErr)
}
