package bolt

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/store/bolt/pages"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// A false alarm would stop a good store, so every page must be accounted for
// whatever the commits around the check do.
func TestASoundStorePassesWhileItChanges(t *testing.T) {
	t.Parallel()
	o := ownFile(t)
	s := openStore(t, o)
	writing, done := context.WithCancel(t.Context())
	var checker sync.WaitGroup
	checker.Go(func() {
		for writing.Err() == nil {
			if err := s.db.verifyLive(writing); err != nil && !errors.Is(err, pages.ErrGaveUp) {
				t.Errorf("among commits: %v", err)
				return
			}
		}
	})
	defer checker.Wait()
	defer done()

	random := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		testenv.Must(t, s.write(func(t *tx) error {
			changeAtRandom(testRows(t), random)
			return nil
		}))
	}
	done()
	checker.Wait()

	testenv.Must(t, s.db.verifyLive(t.Context()))
	testenv.Must(t, s.Close())
	testenv.Must(t, openError(t, o))
}

func changeAtRandom(table *rows, random *rand.Rand) {
	for range 20 {
		key := fmt.Append(nil, random.IntN(400))
		if random.IntN(3) == 0 {
			table.delete(key)
		} else {
			table.put(key, make([]byte, random.IntN(3*maxInline)))
		}
	}
}

// After two commits a snapshot's meta page is gone, and the list in the new one
// would not fit its tree.
func TestASnapshotTakesNoLaterListOfFreePages(t *testing.T) {
	t.Parallel()
	s := openStore(t, ownFile(t))
	// With pages to spare, no commit has to wait for the snapshot to map the file again.
	s.mustPut("key", make([]byte, 1<<20))
	for range 3 {
		s.mustPut("key", nil)
	}
	file, err := files.Open(s.Path(), os.O_RDONLY, 0)
	testenv.Must(t, err)
	defer file.Close()

	for commits, wantList := range []bool{true, true, false} {
		testenv.Must(t, s.read(func(reading *tx) error {
			for range commits {
				s.mustPut("key", nil)
			}
			snapshot := snapshotOf(reading.native, file, s.db.pageSize)
			if hasList := snapshot.Freelist != pages.NoFreelist; hasList != wantList {
				t.Errorf("after %d commits, whether it has a list is %v", commits, hasList)
			}
			return snapshot.Verify(file, nil)
		}))
	}
}
