package bolt

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/internal/files"
)

// This file creates and opens a file of the store's own.

const (
	newSuffix = ".new"

	// The lock file has been won by the time bbolt locks, so this wait is only
	// for a process that is exiting, or that opened the file without the library.
	boltLockWait = time.Second
)

func (d *db) openFile(ctx context.Context, options Options) (err error) {
	d.path, err = resolve(options.Path)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Dir(d.path)); errors.Is(err, fs.ErrNotExist) {
		if err := files.PrivateDir(filepath.Dir(d.path)); err != nil {
			return err
		}
	}
	d.owner, err = Lock(ctx, d.path, options.Wait)
	if err != nil {
		return err
	}
	err = d.createOrVerify(options.Now())
	if err == nil {
		err = d.openBolt()
	}
	if err != nil {
		return errors.Join(err, d.owner.Close())
	}
	return nil
}

// resolve gives a file the one name under which it is locked and replaced.
func resolve(path string) (string, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return filepath.Abs(path)
}

func (d *db) createOrVerify(now time.Time) error {
	_ = os.Remove(d.path + newSuffix) // what a crash left of a new or smaller file
	if _, err := os.Lstat(d.path); errors.Is(err, fs.ErrNotExist) {
		return d.createFile(now)
	}
	return inspect(context.Background(), d.path, verifiedAtOpen, func(t *tx) error {
		d.needsVerifying = t.native.Size() > verifiedAtOpen
		return nil
	})
}

// createFile builds the store under another name, because bbolt's own creation
// is not atomic. The lock keeps anyone else from creating it meanwhile.
func (d *db) createFile(now time.Time) error {
	err := d.writeNew(func(bolt *bbolt.DB) error {
		return bolt.Update(func(native *bbolt.Tx) error {
			d.create(&tx{db: d, native: native}, now)
			return nil
		})
	})
	if err != nil {
		return err
	}
	return explain(d.path, files.Replace(d.path+newSuffix, d.path))
}

// writeNew leaves a complete, synced database beside the store's file, or nothing.
func (d *db) writeNew(fill func(*bbolt.DB) error) error {
	if err := files.Remove(d.path + newSuffix); err != nil {
		return explain(d.path, err) // bbolt would add to what is there
	}
	// Nothing rests on the file before it is published, so one sync at the end does.
	bolt, err := bbolt.Open(d.path+newSuffix, 0o600, &bbolt.Options{Timeout: boltLockWait, NoSync: true, NoGrowSync: true, OpenFile: files.Open})
	if err == nil {
		fillErr := d.guard(nil, func() error { return explain(d.path, fill(bolt)) })
		err = cmp.Or(fillErr, explain(d.path, bolt.Sync()), explain(d.path, bolt.Close()))
	} else {
		err = explain(d.path, err)
	}
	if err != nil {
		_ = os.Remove(d.path + newSuffix)
	}
	return err
}

func (d *db) openBolt() error {
	return d.guard(nil, func() error {
		bolt, err := bbolt.Open(d.path, 0o600, &bbolt.Options{Timeout: boltLockWait, InitialMmapSize: initialMapSize(), OpenFile: d.openForBolt})
		if err != nil {
			return explain(d.path, err)
		}
		d.bolt = bolt
		d.pageSize = bolt.Info().PageSize
		d.filled = d.identity.Size()
		return nil
	})
}

// openForBolt notes which file bbolt has. One that has just been deleted must not
// come back as an empty store.
func (d *db) openForBolt(path string, flag int, mode os.FileMode) (*os.File, error) {
	file, err := files.Open(path, flag&^os.O_CREATE, mode)
	if err != nil {
		return nil, err
	}
	identity, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	d.file = file
	d.identity = identity
	return file, nil
}
