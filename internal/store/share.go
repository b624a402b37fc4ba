package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/wait"
)

// shared holds the stores that are open in apps' databases, where no file lock
// can tell two Opens apart. A value is nil until its store is started.
var shared sync.Map

type sharedKey struct {
	db   *bbolt.DB
	name string
}

func (k sharedKey) Close() error {
	shared.Delete(k)
	return nil
}

func (s *Store) share() (err error) {
	if s.Path != "" {
		return errors.New("set Path or DB, not both")
	}
	s.db, s.Path = s.DB, s.DB.Path()
	if s.Path == "" || s.db.IsReadOnly() {
		return errors.New("the database must be open for writing")
	}
	if err := s.checkSyncs(); err != nil {
		return err
	}
	// The app may change its working folder later.
	if s.Path, err = filepath.Abs(s.Path); err != nil {
		return err
	}
	if err := s.identifyAppsFile(); err != nil {
		return err
	}
	key := sharedKey{s.DB, s.Name}
	if _, taken := shared.LoadOrStore(key, nil); taken {
		return fmt.Errorf("%s in %s: %w", s.Name, s.Path, handoff.ErrInUse)
	}
	s.owner = key
	return nil
}

// reloadAll runs [Options.Reload] for each store in this one's database.
func (s *Store) reloadAll() {
	stores := map[*Store]bool{s: true}
	for key, other := range shared.Range {
		if other, started := other.(*Store); started && key.(sharedKey).db == s.DB {
			stores[other] = true
		}
	}
	for each := range stores {
		if each.Reload != nil {
			each.queue.add(&job{fn: each.Reload, done: wait.NewSignal()})
		}
	}
}
