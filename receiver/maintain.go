package receiver

import (
	"context"
	"errors"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/wait"
)

const (
	// checkAfter is how soon a check follows a change in the endpoint's folders. It is not at
	// once, since whoever is deleting them would find them being made again.
	checkAfter = 8 * time.Second
	// checkAnywayAfter covers the changes that no watcher sees, as when a disk is unmounted.
	checkAnywayAfter = 5 * time.Minute
)

// maintainEndpoint checks the socket and the drop folder, until the receiver shuts down or cannot
// go on. It sleeps while neither can have changed.
func (r *Receiver) maintainEndpoint() error {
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
	watcher := r.endpoint.NewWatcher(r.checkDue)
	defer watcher.Close()

	var alarm wait.Alarm
	for {
		r.checkDue.Lower()
		watcher.Renew() // first, so that it sees all that the check is too early for
		if err := r.check(); err != nil {
			return err
		}
		alarm.Wait(serving, r.checkDue, time.Now().Add(checkAnywayAfter))
		if !wait.Sleep(serving, checkAfter) {
			return in.store.Err()
		}
	}
}

// check asks for another check if it leaves something undone.
func (r *Receiver) check() error {
	err := r.listener.Repair()
	if errors.Is(err, handoff.ErrInUse) {
		return err
	}
	if err != nil {
		r.inbox.log.Warn("cannot listen again", "error", err)
		r.checkDue.Raise()
	}
	r.lookAtDrops.Raise()
	return nil
}
