package files

import (
	"errors"
	"time"

	"golang.org/x/sys/windows"
)

// blockedLimit is how long a call waits for another handle on its file to close.
// Virus scanners, indexers and backup programs open any new file for a moment.
const blockedLimit = 5 * time.Second

// mayBeBlocked reports whether another handle on the file may have caused err.
// Windows says "access denied" of a file that is being replaced or deleted, so
// a true lack of permission looks the same until the wait is over.
func mayBeBlocked(err error) bool {
	return errors.Is(err, windows.ERROR_SHARING_VIOLATION) ||
		errors.Is(err, windows.ERROR_ACCESS_DENIED) ||
		errors.Is(err, windows.ERROR_DELETE_PENDING)
}

// retryWhileBlocked calls try until no other handle blocks it, or the limit has
// passed, and returns its last error.
func retryWhileBlocked(limit time.Duration, try func() error) error {
	start := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := try()
		if !mayBeBlocked(err) || time.Since(start) > limit {
			return err
		}
		time.Sleep(pause)
	}
}
