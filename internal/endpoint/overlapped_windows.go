package endpoint

import (
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/windows"
)

// An overlappedIO makes overlapped calls on a pipe, one at a time. It waits for
// each until it completes, the deadline passes, or close is called. A call that
// waits occupies a thread.
type overlappedIO struct {
	calling sync.Mutex // held for the whole of a call
	// The system writes to this until the call completes, so it must not be on a stack.
	overlapped windows.Overlapped

	mu       sync.Mutex // guards deadline and closed
	deadline time.Time  // zero for none
	closed   bool
	changed  windows.Handle // an event that tells a waiting call to read them again
}

func newOverlappedIO() (*overlappedIO, error) {
	const autoReset, manualReset = 0, 1
	completed, err := windows.CreateEvent(nil, manualReset, 0, nil)
	if err != nil {
		return nil, err
	}
	changed, err := windows.CreateEvent(nil, autoReset, 0, nil)
	if err != nil {
		windows.CloseHandle(completed)
		return nil, err
	}
	return &overlappedIO{overlapped: windows.Overlapped{HEvent: completed}, changed: changed}, nil
}

// call waits for the call that start begins on pipe, and returns how many bytes
// it moved. When it returns, the system has finished with the call's buffer.
func (o *overlappedIO) call(pipe windows.Handle, start func(*windows.Overlapped) error) (int, error) {
	o.calling.Lock()
	defer o.calling.Unlock()
	if _, err := o.timeLeft(); err != nil {
		return 0, err
	}
	// Windows cancels a call if its thread exits, as one can that is left to other goroutines.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	o.overlapped = windows.Overlapped{HEvent: o.overlapped.HEvent}
	var interrupted error
	switch err := start(&o.overlapped); {
	case errors.Is(err, windows.ERROR_IO_PENDING):
		interrupted = o.wait()
	case err != nil:
		return 0, err
	}
	if interrupted != nil {
		_ = windows.CancelIoEx(pipe, &o.overlapped)
	}
	// A call can complete before it is cancelled, and then its bytes count.
	var moved uint32
	err := windows.GetOverlappedResult(pipe, &o.overlapped, &moved, true)
	if err != nil && interrupted != nil {
		err = interrupted
	}
	return int(moved), err
}

// wait returns nil when the call has completed, or else the reason to cancel it.
func (o *overlappedIO) wait() error {
	events := []windows.Handle{o.overlapped.HEvent, o.changed}
	for {
		milliseconds, err := o.timeLeft()
		if err != nil {
			return err
		}
		which, err := windows.WaitForMultipleObjects(events, false, milliseconds)
		if err != nil || which == windows.WAIT_OBJECT_0 {
			return err
		}
	}
}

// timeLeft returns how long a call may wait, or the reason why it may not.
func (o *overlappedIO) timeLeft() (milliseconds uint32, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	left := time.Until(o.deadline)
	switch {
	case o.closed:
		return 0, net.ErrClosed
	case o.deadline.IsZero():
		return windows.INFINITE, nil
	case left <= 0:
		return 0, os.ErrDeadlineExceeded
	}
	return uint32(min(left.Milliseconds()+1, windows.INFINITE-1)), nil
}

// setDeadline applies to a call that is waiting, and to later ones.
func (o *overlappedIO) setDeadline(t time.Time) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return net.ErrClosed
	}
	o.deadline = t
	return windows.SetEvent(o.changed)
}

// close ends any call, and waits for it, so that the pipe can then be closed.
// It must be called only once.
func (o *overlappedIO) close() {
	o.mu.Lock()
	o.closed = true
	_ = windows.SetEvent(o.changed)
	o.mu.Unlock()

	o.calling.Lock()
	defer o.calling.Unlock()
	windows.CloseHandle(o.overlapped.HEvent)
	windows.CloseHandle(o.changed)
}
