// Package fault says what an error from the system or a database means for the
// library: no permission, a full disk, or a shortage that will pass by itself.
package fault

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/localhandoff/handoff/handoff"
)

// Classify makes an error from the system also match [handoff.ErrPermission]
// or [handoff.ErrDiskFull], if it means that. Its text stays the same.
func Classify(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return classified{err, handoff.ErrPermission}
	case IsDiskFull(err):
		return classified{err, handoff.ErrDiskFull}
	}
	return err
}

type classified struct {
	error
	class error
}

func (c classified) Unwrap() []error { return []error{c.error, c.class} }

// IsDiskFull reports whether err means that the disk, or the user's quota, is full.
func IsDiskFull(err error) bool {
	if err == nil {
		return false
	}
	for _, full := range diskFullErrors {
		// bbolt keeps only the text of an error from growing its file. The text is
		// matched at the end, where a file's name cannot be.
		if errors.Is(err, full) || strings.HasSuffix(err.Error(), ": "+full.Error()) {
			return true
		}
	}
	return errors.Is(err, handoff.ErrDiskFull)
}

// IsShortage reports whether err means that the system is out of descriptors, memory,
// processes or disk space, or that SQLite is busy. Those pass with no change to the program.
func IsShortage(err error) bool {
	// From other calls, EAGAIN can mean a lock that is held for good.
	if start, ok := errors.AsType[*fs.PathError](err); ok && start.Op == "fork/exec" && errors.Is(start, syscall.EAGAIN) {
		return true
	}
	if _, found := Find(err, isSQLiteShortage); found {
		return true
	}
	return IsDiskFull(err) || slices.ContainsFunc(shortageErrors, func(shortage error) bool { return errors.Is(err, shortage) })
}

// Find is like [errors.AsType], but looks on past the errors that are not wanted.
func Find[E error](err error, wanted func(E) bool) (match E, found bool) {
	match, found = errors.AsType[E](err)
	if !found || wanted(match) {
		return match, found
	}
	var causes []error
	switch wrapper := err.(type) { //nolint:errorlint // this is the unwrapping
	case interface{ Unwrap() error }:
		causes = []error{wrapper.Unwrap()}
	case interface{ Unwrap() []error }:
		causes = wrapper.Unwrap()
	}
	for _, cause := range causes {
		match, found = Find(cause, wanted)
		if found {
			return match, true
		}
	}
	return match, false
}
