package store

import (
	"errors"
	"fmt"

	"github.com/localhandoff/handoff/handoff"
)

// remap follows a commit that could not map the file at a larger size, as on a
// full disk under Windows. It had written nothing, but bbolt has given up the old
// mapping, and does nothing more until it is opened again.
func (s *Store) remap(cause error) error {
	cause = explain(s.Path, cause)
	if s.DB != nil {
		return s.fail(fmt.Errorf("%w; the database must be opened again too", cause))
	}
	_ = s.db.Close() // if the file stays locked, opening it says so
	s.reopenDue = true
	if err := s.reopenIfDue(); errors.Is(err, handoff.ErrStopped) {
		return err
	}
	return cause
}

// reopenIfDue comes before each transaction.
func (s *Store) reopenIfDue() error {
	if !s.reopenDue {
		return nil
	}
	if err := s.checkPath(); err != nil {
		return err
	}
	s.swap.Lock()
	defer s.swap.Unlock()
	return s.reopen()
}

// reopen opens the file that the committer has closed. On Windows that can make
// the file grow, so a full disk only puts it off. The caller holds swap.
func (s *Store) reopen() error {
	err := s.openBolt()
	s.reopenDue = errors.Is(err, handoff.ErrDiskFull)
	if err != nil && !s.reopenDue {
		return s.fail(err)
	}
	return err
}
