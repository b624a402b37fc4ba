package bolt

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/fault"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/store/bolt/pages"
)

// abortDamaged ends the transaction in hand, because the store holds something
// that the library cannot have written.
func abortDamaged(format string, args ...any) {
	panic(store.Aborted{Err: pages.Damagef(format, args...)})
}

// must is for bbolt calls that can only fail on a damaged tree.
func must(err error) {
	if err != nil {
		abortDamaged("%v", err)
	}
}

// failure makes an error stop the store.
func failure(err error) error { return &store.Failure{Err: err} }

// explain names the file in an error from bbolt, the system or the page check, and
// makes it match the library's errors.
func explain(path string, err error) error {
	switch {
	case err == nil || errors.Is(err, handoff.ErrDamaged):
		return err
	case errors.Is(err, bolterrors.ErrTimeout):
		return errInUse(path)
	case isDamage(err):
		return fmt.Errorf("%s is %w (%s); restore it from a backup", path, handoff.ErrDamaged, err.Error())
	}
	// bbolt keeps only the text of an error from mapping its file.
	if strings.HasSuffix(err.Error(), syscall.ENOMEM.Error()) {
		return fmt.Errorf("%s does not fit in the process's address space; raise the limit on that (ulimit -v): %w", path, syscall.ENOMEM)
	}
	// The system's own text would name the file again, or only a temporary one.
	classified := fault.Classify(err)
	for _, class := range []error{handoff.ErrPermission, handoff.ErrDiskFull} {
		if errors.Is(classified, class) {
			return fmt.Errorf("%s: %w", path, class)
		}
	}
	return fmt.Errorf("%s: %w", path, err)
}

func errInUse(path string) error {
	return fmt.Errorf("%s is %w: a running app has it open", path, handoff.ErrInUse)
}

// isDamage counts a wrong version, since [pages.CheckStart] has ruled out a newer one.
func isDamage(err error) bool {
	_, found := errors.AsType[pages.Damage](err)
	return found || errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) || errors.Is(err, bolterrors.ErrVersionMismatch)
}
