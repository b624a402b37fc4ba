package bolt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/wait"
)

// This file lets processes take turns with a store's file.

const (
	// The lock is a file of its own because the store's file can be replaced.
	lockSuffix = ".lock"
	// This one is locked by the next in line, which tells the holder that someone waits.
	nextSuffix = ".next"
)

// Lock keeps others from opening the store at path, after waiting for one who has it open.
func Lock(ctx context.Context, path string, patience time.Duration) (io.Closer, error) {
	limit := time.After(patience)
	// Only the next in line asks often, or a crowd of waiting processes would starve the holder.
	backoff := wait.Backoff{First: 4 * time.Millisecond, Max: 200 * time.Millisecond}
	isNext := false
	for {
		owner, err := files.Lock(path + lockSuffix)
		if !errors.Is(err, handoff.ErrInUse) {
			return owner, err
		}
		if !isNext {
			if next, err := files.Lock(path + nextSuffix); err == nil {
				defer next.Close()
				isNext = true
				backoff = wait.Backoff{First: time.Millisecond, Max: 8 * time.Millisecond}
			}
		}
		select {
		case <-time.After(backoff.Next()):
		case <-limit:
			return nil, errInUse(path)
		case <-ctx.Done():
			return nil, fmt.Errorf("%w (%w)", errInUse(path), ctx.Err())
		}
	}
}

// IsWanted is false for an app's database, for which no Open waits.
func (d *db) IsWanted() bool {
	if d.shared {
		return false
	}
	if _, err := os.Lstat(d.path + nextSuffix); err != nil {
		return false // nobody has ever waited, and locking would create the file
	}
	next, err := files.Lock(d.path + nextSuffix)
	if err == nil {
		_ = next.Close()
	}
	return errors.Is(err, handoff.ErrInUse)
}
