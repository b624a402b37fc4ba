package reliability

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/store/bolt"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
)

// The procedure of docs/storage.md for an app that keeps running. P5: what the copy lacks is reported.
func TestBackupOfARunningAppCanBeRestored(t *testing.T) {
	t.Parallel()
	w := rig.New(t)
	db, backup := w.DB(), filepath.Join(t.TempDir(), "backup.db")
	r, s := w.Start(func(c *receiver.Config) { c.DB = db }), w.Sender()
	w.WantLine(w.Enqueue(s, "saved"), 1)
	w.Must(db.View(func(tx *bbolt.Tx) error { return tx.CopyFile(backup, 0o600) }))
	w.WantLine(w.Enqueue(s, "lost"), 2)
	path := db.Path()
	w.Must(errors.Join(s.Close(), r.Close(), db.Close()))

	w.Must(errors.Join(rig.ErrOf(bolt.Check(w.Ctx, backup)), os.Rename(backup, path)))
	r, s = w.Start(func(c *receiver.Config) { c.Path = path }), w.Sender()
	w.WantLine(w.Enqueue(s, "new"), 2)
	w.WantJournal(r, "saved", "new")
	if !s.Status().Lost {
		t.Error("the sender was not told of the loss")
	}
}
