package fault

import (
	"errors"
	"io"
	"io/fs"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

func TestIsDiskFull(t *testing.T) {
	for _, errno := range diskFullErrors {
		wrapped := &fs.PathError{Op: "truncate", Path: "inbox.db", Err: errno}
		flattened := errors.New("file resize error: " + wrapped.Error())
		for _, err := range []error{wrapped, flattened} {
			if !IsDiskFull(err) {
				t.Errorf("%q is not a full disk", err)
			}
			testenv.WantError(t, Classify(err), handoff.ErrDiskFull, "inbox.db")
		}
		if err := (&fs.PathError{Op: "write", Path: "a: " + errno.Error(), Err: io.ErrShortWrite}); IsDiskFull(err) {
			t.Errorf("misled by the file's name in %q", err)
		}
	}
	if IsDiskFull(nil) || Classify(nil) != nil {
		t.Error("no error became one")
	}
}
