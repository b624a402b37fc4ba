package endpoint

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/wait"
)

const (
	folderEvents  = unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
	contentEvents = folderEvents | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_ATTRIB
)

// A Watcher tells an idle receiver when its folders may have changed, so that it need
// not wake to look. It is for one goroutine.
type Watcher struct {
	endpoint *Endpoint
	changed  wait.Signal

	events *os.File // from inotify; nil before the first Renew
	fd     int
	ended  chan struct{}
}

// NewWatcher returns a watcher that raises changed. It watches nothing before [Watcher.Renew].
func (e *Endpoint) NewWatcher(changed wait.Signal) *Watcher {
	return &Watcher{endpoint: e, changed: changed}
}

// Renew watches the folders that exist now. If it cannot, it raises the signal.
func (w *Watcher) Renew() {
	if w.renew() != nil {
		w.changed.Raise()
	}
}

func (w *Watcher) renew() error {
	if err := w.start(); err != nil {
		return err
	}
	e := w.endpoint
	address, err := e.readAddress()
	if err != nil {
		return err
	}
	for dir, events := range map[string]uint32{
		e.root:                folderEvents,
		filepath.Dir(e.dir):   folderEvents,
		e.dir:                 contentEvents,
		filepath.Dir(address): contentEvents,
	} {
		if _, err := unix.InotifyAddWatch(w.fd, dir, events); err != nil {
			return err
		}
	}
	// If this one is yet to be made, that will be seen in the endpoint's folder.
	if _, err := unix.InotifyAddWatch(w.fd, e.dropDir(), contentEvents); !files.IsMissing(err) {
		return err
	}
	return nil
}

func (w *Watcher) start() (err error) {
	if w.events != nil {
		return nil
	}
	w.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	w.events = os.NewFile(uintptr(w.fd), "inotify")
	w.ended = make(chan struct{})
	go func() {
		defer close(w.ended)
		buffer := make([]byte, 4096)
		for {
			if _, err := w.events.Read(buffer); err != nil {
				return
			}
			w.changed.Raise()
		}
	}()
	return nil
}

// Close stops watching.
func (w *Watcher) Close() {
	if w.events != nil {
		_ = w.events.Close()
		<-w.ended
	}
}
