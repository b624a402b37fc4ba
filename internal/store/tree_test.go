package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/localhandoff/handoff/internal/testenv"
)

// A false alarm would stop a good store, so every page must be accounted for
// whatever the commits around the check do.
func TestASoundStorePassesWhileItChanges(t *testing.T) {
	t.Parallel()
	o := ownFile(t)
	s, random := openStore(t, o), rand.New(rand.NewPCG(1, 0))
	writing, done := context.WithCancel(t.Context())
	var checker sync.WaitGroup
	checker.Go(func() {
		for writing.Err() == nil {
			s.verifyLive(writing)
		}
	})
	defer checker.Wait()
	defer done()
	for range 300 {
		testenv.Must(t, s.Do(t.Context(), func(tx *Tx) error {
			for range 20 {
				if key := fmt.Append(nil, random.IntN(400)); random.IntN(3) == 0 {
					tx.Rows(FirstTable).Delete(key)
				} else {
					tx.Rows(FirstTable).Put(key, make([]byte, random.IntN(3*maxInline)))
				}
			}
			return nil
		}))
	}
	done()
	checker.Wait()
	if busy := s.verifyLive(t.Context()); busy || s.Err() != nil {
		t.Fatalf("at rest, busy is %v and the error %v", busy, s.Err())
	}
	testenv.Must(t, s.Close())
	testenv.Must(t, openError(t, o))
}

// After two commits a snapshot's meta page is gone, and the list in the new one
// would not fit its tree.
func TestASnapshotTakesNoLaterListOfFreePages(t *testing.T) {
	t.Parallel()
	s := openStore(t, ownFile(t))
	// With pages to spare, no commit has to wait for the snapshot to map the file again.
	testenv.Must(t, s.Do(t.Context(), putting("key", make([]byte, 1<<20))))
	for range 3 {
		testenv.Must(t, s.Do(t.Context(), putting("key", nil)))
	}
	for commits, want := range []bool{true, true, false} {
		testenv.Must(t, s.View(t.Context(), func(tx *Tx) error {
			for range commits {
				testenv.Must(t, s.Do(t.Context(), putting("key", nil)))
			}
			return s.withTree(tx, func() bool { return false }, func(tree *tree) {
				if got := tree.takeFree(tx.Bolt); got != want {
					t.Errorf("after %d commits, found is %v", commits, got)
				}
				tree.verify(tx.Bolt)
			})
		}))
	}
}
