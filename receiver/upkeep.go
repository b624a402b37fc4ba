package receiver

import (
	"context"
	"errors"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/wait"
)

const (
	// checkAfter is how soon a check follows any work, or a change in the endpoint's folders.
	checkAfter = 8 * time.Second
	// checkAnywayAfter covers the changes that no watcher sees, as when a disk is unmounted.
	checkAnywayAfter = 5 * time.Minute
)

// keepUp checks the socket, the drop folder and the running handler, until the receiver
// shuts down or cannot go on. It sleeps while none of them can have changed.
func (r *Receiver) keepUp() error {
	in := r.inbox
	serving, stop := context.WithCancel(in.life)
	defer stop()
	go func() {
		select {
		case <-in.store.Stopped():
			stop()
		case <-serving.Done():
		}
	}()
	watcher := r.endpoint.NewWatcher(in.checkDue)
	defer watcher.Close()

	var alarm wait.Alarm
	for wait.Sleep(serving, checkAfter) {
		in.checkDue.Lower()
		watcher.Renew() // first, so that it sees all that the check is too early for
		if err := r.check(); err != nil {
			return err
		}
		alarm.Wait(serving, in.checkDue, time.Now().Add(checkAnywayAfter))
	}
	return in.store.Err()
}

// check asks for another check if it leaves something undone.
func (r *Receiver) check() error {
	in := r.inbox
	err := r.listener.Repair()
	if errors.Is(err, handoff.ErrInUse) {
		return err
	}
	if err != nil {
		in.log.Warn("cannot listen again", "error", err)
		in.checkDue.Raise()
	}
	r.lookAtDrops.Raise()
	in.logStuckHandler()
	return nil
}
