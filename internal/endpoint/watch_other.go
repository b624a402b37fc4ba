//go:build !linux

package endpoint

import "github.com/localhandoff/handoff/internal/wait"

// A Watcher watches nothing on this system, and always says that the folders may have changed.
type Watcher struct{ changed wait.Signal }

// NewWatcher returns a watcher that raises changed.
func (e *Endpoint) NewWatcher(changed wait.Signal) *Watcher { return &Watcher{changed} }

// Renew raises the signal.
func (w *Watcher) Renew() { w.changed.Raise() }

// Close does nothing.
func (w *Watcher) Close() {}
