package files

import (
	"errors"
	"slices"
)

// IsShortage reports whether err means that the system is out of descriptors,
// memory or disk space. Those come back without any change to the program.
func IsShortage(err error) bool {
	return IsDiskFull(err) || slices.ContainsFunc(shortageErrors, func(shortage error) bool { return errors.Is(err, shortage) })
}
