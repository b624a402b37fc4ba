package store

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/callback"
)

type damage string

// Damage ends the transaction in hand, because the store holds something that
// the library cannot have written.
func Damage(format string, args ...any) {
	panic(damage(fmt.Sprintf(format, args...)))
}

// must is for bbolt calls that can only fail on a damaged tree.
func must(err error) {
	if err != nil {
		Damage("%v", err)
	}
}

func damaged(path string, cause any) error {
	return fmt.Errorf("%s is %w (%v); restore it from a backup", path, handoff.ErrDamaged, cause)
}

// mayBeDamage reports whether a panic is of the sort that a damaged file causes.
// Call it in the deferred function that recovered p.
func mayBeDamage(p any) bool {
	switch p := p.(type) {
	case damage, interface{ Addr() uintptr }: // the latter is a fault in the mapped file
		return true
	case runtime.Error:
		if strings.Contains(p.Error(), "nil pointer") { // such as a call on a missing bucket
			return false
		}
	case string:
		if strings.Contains(p, "managed tx") || strings.Contains(p, "tx closed") {
			return false
		}
	}
	// The function that panicked is the first one below the runtime's own.
	panicking := false
	for caller := range callback.Callers() {
		if strings.HasPrefix(caller, "runtime.") {
			panicking = true
		} else if panicking {
			return strings.HasPrefix(caller, "go.etcd.io/bbolt")
		}
	}
	return false
}

// catch runs fn, and turns a panic about the store into an error.
func catch(path string, fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			if !mayBeDamage(p) {
				panic(p)
			}
			err = found{damaged(path, p)}
		}
	}()
	return fn()
}

// found marks damage in this store, as opposed to an error that an app's
// function passed on from another.
type found struct{ error }

func (f found) Unwrap() error { return f.error }

// guard is like catch, and also stops the store.
func (s *Store) guard(fn func() error) error {
	err := catch(s.Path, fn)
	if f, ok := err.(found); ok { //nolint:errorlint // only catch's own, unwrapped
		return s.fail(f.error)
	}
	return err
}
