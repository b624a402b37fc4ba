package files

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"
)

// IsShortage reports whether err means that the system is out of descriptors,
// memory, processes or disk space. Those come back without any change to the program.
func IsShortage(err error) bool {
	// From other calls, EAGAIN can mean a lock that is held for good.
	if start, ok := errors.AsType[*fs.PathError](err); ok && start.Op == "fork/exec" && errors.Is(start, syscall.EAGAIN) {
		return true
	}
	return IsDiskFull(err) || slices.ContainsFunc(shortageErrors, func(shortage error) bool { return errors.Is(err, shortage) })
}
