//go:build linux || darwin || freebsd || windows

package files

import (
	"fmt"

	"github.com/localhandoff/handoff/handoff"
)

func errLocked(path string) error {
	return fmt.Errorf("%w: %s is locked", handoff.ErrInUse, path)
}

func errNotRegular(path string) error {
	return fmt.Errorf("%w: %s is not a regular file", handoff.ErrPermission, path)
}

func errOwner(path string, owner, self any) error {
	return fmt.Errorf("%w: %s belongs to user %v, and this process runs as user %v; change its owner or use another folder",
		handoff.ErrPermission, path, owner, self)
}
