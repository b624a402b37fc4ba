package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/files"
)

const (
	// The lock is a file of its own because the store's file can be replaced.
	lockSuffix = ".lock"
	newSuffix  = ".new"

	// The lock file has been won by the time bbolt locks, so this wait is only
	// for a process that is exiting, or that opened the file without the library.
	boltLockWait = time.Second
)

func (s *Store) openFile(ctx context.Context) (err error) {
	if s.Path, err = resolve(s.Path); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Dir(s.Path)); errors.Is(err, fs.ErrNotExist) {
		if err := files.PrivateDir(filepath.Dir(s.Path)); err != nil {
			return err
		}
	}
	if s.owner, err = Lock(ctx, s.Path, s.Wait); err != nil {
		return err
	}
	_ = os.Remove(s.Path + newSuffix) // what a crash left of a new or smaller file
	if _, err = os.Lstat(s.Path); errors.Is(err, fs.ErrNotExist) {
		err = s.createFile()
	} else if err = verify(s.Path); err != nil {
		err = explain(s.Path, err)
	}
	if err == nil {
		err = s.openBolt()
	}
	if err != nil {
		return errors.Join(err, s.owner.Close())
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

// Lock keeps others from opening the store at path, after waiting for one who has it open.
func Lock(ctx context.Context, path string, wait time.Duration) (io.Closer, error) {
	limit := time.After(wait)
	// The pauses grow, or a crowd of waiting processes would starve the holder.
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		owner, err := files.Lock(path + lockSuffix)
		if !errors.Is(err, handoff.ErrInUse) {
			return owner, err
		}
		inUse := explain(path, bolterrors.ErrTimeout)
		select {
		case <-time.After(time.Millisecond + rand.N(pause)):
		case <-limit:
			return nil, inUse
		case <-ctx.Done():
			return nil, fmt.Errorf("%w (%w)", inUse, ctx.Err())
		}
	}
}

// createFile builds the store under another name, because bbolt's own creation
// is not atomic. The lock keeps anyone else from creating it meanwhile.
func (s *Store) createFile() error {
	err := s.writeNew(func(db *bbolt.DB) error {
		return db.Update(func(bolt *bbolt.Tx) error {
			s.create(&Tx{Bolt: bolt, store: s})
			return nil
		})
	})
	if err == nil {
		err = files.Replace(s.Path+newSuffix, s.Path)
	}
	return explain(s.Path, err)
}

// writeNew leaves a complete, synced database beside the store's file, or nothing.
func (s *Store) writeNew(fill func(*bbolt.DB) error) error {
	if err := files.Remove(s.Path + newSuffix); err != nil {
		return err // bbolt would add to what is there
	}
	// Nothing rests on the file before it is published, so one sync at the end does.
	db, err := bbolt.Open(s.Path+newSuffix, 0o600, &bbolt.Options{Timeout: boltLockWait, NoSync: true, NoGrowSync: true, OpenFile: files.Open})
	if err == nil {
		err = cmp.Or(s.guard(func() error { return fill(db) }), db.Sync(), db.Close())
	}
	if err != nil {
		_ = os.Remove(s.Path + newSuffix)
	}
	return err
}

func (s *Store) openBolt() error {
	open := func(path string, flag int, mode os.FileMode) (_ *os.File, err error) {
		// A file that has just been deleted must not come back as an empty store.
		if s.file, err = files.Open(path, flag&^os.O_CREATE, mode); err != nil {
			return nil, err
		}
		s.identity, err = s.file.Stat()
		if err != nil {
			return nil, errors.Join(err, s.file.Close())
		}
		return s.file, nil
	}
	return catch(s.Path, func() error {
		db, err := bbolt.Open(s.Path, 0o600, &bbolt.Options{Timeout: boltLockWait, InitialMmapSize: initialMapSize, OpenFile: open})
		if err == nil {
			s.db, s.written = db, s.identity.Size()
		}
		return explain(s.Path, err)
	})
}

// explain names the file in err, and makes it match the library's errors.
func explain(path string, err error) error {
	switch {
	case err == nil || errors.Is(err, handoff.ErrDamaged):
		return err
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s is %w: a running app has it open", path, handoff.ErrInUse)
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum), errors.Is(err, bolterrors.ErrVersionMismatch):
		return damaged(path, err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s: %w", path, handoff.ErrPermission)
	case isFull(err):
		return fmt.Errorf("%s: %w", path, handoff.ErrDiskFull)
	}
	return fmt.Errorf("%s: %w", path, err)
}

func isFull(err error) bool {
	return files.IsDiskFull(err) || errors.Is(err, bolterrors.ErrMaxSizeReached)
}
