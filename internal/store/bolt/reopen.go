package bolt

import (
	"errors"
	"fmt"

	"github.com/localhandoff/handoff/handoff"
)

// remap follows a commit that could not map the file at a larger size, as on a
// full disk under Windows. It had written nothing, but bbolt has given up the old
// mapping, and does nothing more until it is opened again.
func (d *db) remap(cause error) error {
	cause = explain(d.path, cause)
	if d.shared {
		return failure(fmt.Errorf("%w; the database must be opened again too", cause))
	}
	_ = d.bolt.Close() // if the file stays locked, opening it says so
	d.reopenDue = true
	if err := d.reopenIfDue(); err != nil && !errors.Is(err, handoff.ErrDiskFull) {
		return err
	}
	return cause
}

// reopenIfDue comes before each write transaction.
func (d *db) reopenIfDue() error {
	if !d.reopenDue {
		return nil
	}
	if err := d.checkPath(); err != nil {
		return err
	}
	d.replacing.Lock()
	defer d.replacing.Unlock()
	return d.reopen()
}

// reopen opens the file after it has been closed, with both locks held. On Windows
// that can make the file grow, so a full disk only puts it off.
func (d *db) reopen() error {
	err := d.openBolt()
	d.reopenDue = errors.Is(err, handoff.ErrDiskFull)
	if err != nil && !d.reopenDue {
		return failure(err)
	}
	return err
}
