package files

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/windows"

	"github.com/localhandoff/handoff/internal/wait"
)

// blockedLimit is how long a call waits for another handle on its file to close.
// Virus scanners, indexers and backup programs open any new file for a moment.
const blockedLimit = 5 * time.Second

// retryWhileBlocked calls try until no other handle blocks it, or [blockedLimit]
// has passed, and returns its last error.
//
// Windows says "access denied" both of a file that is being replaced or deleted,
// and of one that this user may not open. That error has a limit of its own, for
// callers that expect the second kind.
func retryWhileBlocked(deniedLimit time.Duration, try func() error) error {
	start := time.Now()
	backoff := wait.Backoff{First: time.Millisecond, Max: 40 * time.Millisecond}
	for {
		err := try()
		waited := time.Since(start)
		switch {
		case errors.Is(err, windows.ERROR_SHARING_VIOLATION), errors.Is(err, windows.ERROR_DELETE_PENDING):
			if waited >= blockedLimit {
				return fmt.Errorf("another program, perhaps a virus scanner, has kept the file open for %v: %w", blockedLimit, err)
			}
		case errors.Is(err, windows.ERROR_ACCESS_DENIED):
			if waited >= deniedLimit {
				return err
			}
		default:
			return err
		}
		time.Sleep(backoff.Next())
	}
}
