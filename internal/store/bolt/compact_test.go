package bolt

import (
	"os"
	"testing"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

const keptSize = 2 << 20

// openWasteful returns a store that is due to be compacted. Its row "kept" takes a while to copy.
func openWasteful(t *testing.T, o Options) *testStore {
	s := openStore(t, o)
	s.mustPut("kept", make([]byte, keptSize))
	s.mustPut("big", make([]byte, minWaste+1<<20))
	s.mustPut("big", nil)
	s.mustPut("last", nil)
	return s
}

func (s *testStore) fileSize() int64 {
	s.t.Helper()
	info, err := os.Stat(s.Path())
	testenv.Must(s.t, err)
	return info.Size()
}

func TestSpaceIsGivenBackButNotUnderAReader(t *testing.T) {
	o := ownFile(t)
	s := openWasteful(t, o)
	testenv.Must(t, s.read(func(*tx) error { return s.db.Compact() }))
	if s.fileSize() < minWaste {
		t.Fatal("the file was replaced while it was being read")
	}

	s.Start()
	testenv.Eventually(t, "the file is small", func() bool { return s.fileSize() <= 2*keptSize })
	testenv.WantError(t, openError(t, o), handoff.ErrInUse, "")
	s.mustPut("later", nil)
	testenv.Must(t, s.Close())

	s = openStore(t, o)
	if len(s.rowAt("kept")) != keptSize || s.rowAt("later") == nil {
		t.Fatal("a row was lost")
	}
}
