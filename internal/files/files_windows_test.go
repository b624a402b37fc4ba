package files

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

func closeWithoutUnlocking(held Held) error { return held.(*rangeLock).file.Close() }

func isPrivate(t *testing.T, path string) bool {
	h, err := openHandle(path, windows.READ_CONTROL, shareAll, windows.OPEN_EXISTING, 0)
	testenv.Must(t, err)
	defer windows.CloseHandle(h)
	return !grantsOthers(h, anyRight)
}

func loosen(t *testing.T, path string) {
	everyone, err := windows.SecurityDescriptorFromString("D:P(A;;FA;;;WD)")
	testenv.Must(t, err)
	list, _, err := everyone.DACL()
	testenv.Must(t, err)
	testenv.Must(t, windows.SetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION, nil, nil, list, nil))
}

func TestHeldLockCannotBeDeleted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	mustLock(t, path)
	if os.Remove(path) == nil {
		t.Fatal("the lock's file was deleted under its holder")
	}
}
