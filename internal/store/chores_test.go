package store_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

func TestShortLaunchesFinishASweepBetweenThem(t *testing.T) {
	// A step that removes nothing makes no commit, so then it is Close that saves the cursor.
	for removed := range 2 {
		t.Run(fmt.Sprint("removed=", removed), func(t *testing.T) {
			now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
			var steps string
			setup := ownFile(t)
			setup.Now = func() time.Time { return now }
			setup.prune = func(cursor []byte) ([]byte, int) {
				steps += string(cursor) + ";"
				if len(cursor) == 2 {
					return nil, removed
				}
				return append([]byte("k"), cursor...), removed
			}
			launch := func() {
				s := setup.open(t)
				s.Start()
				testenv.Must(t, s.Close())
			}

			for range 3 {
				launch()
				now = now.Add(23 * time.Hour)
			}
			if steps != "" {
				t.Fatal("there was a sweep before anything could be old enough")
			}
			for range 5 {
				launch()
			}
			if steps != ";k;kk;" {
				t.Fatalf("the sweep's steps began at %q", steps)
			}
		})
	}
}

// failingChores is a database whose chores end with these errors.
type failingChores struct {
	database
	compact, verify error
}

func (f failingChores) Compact() error { return f.compact }

func (f failingChores) Verify(context.Context) error { return f.verify }

func startWithChores(t *testing.T, chores failingChores) *testStore {
	setup := ownFile(t)
	setup.wrap = func(db database) database {
		chores.database = db
		return chores
	}
	s := setup.open(t)
	s.Start()
	return s
}

func TestAFailureInAChoreStopsTheStore(t *testing.T) {
	failure := &store.Failure{Err: errors.New("the cause")}
	for name, chores := range map[string]failingChores{"Compact": {compact: failure}, "Verify": {verify: failure}} {
		t.Run(name, func(t *testing.T) {
			s := startWithChores(t, chores)
			testenv.Eventually(t, "the store stops", func() bool { return isClosed(s.Stopped()) })
			testenv.WantError(t, s.Write(t.Context(), putting("a")), handoff.ErrStopped, "the cause")
		})
	}
}

func TestAnyOtherErrorInAChoreDoesNot(t *testing.T) {
	s := startWithChores(t, failingChores{compact: handoff.ErrDiskFull, verify: handoff.ErrPermission})
	testenv.Must(t, s.Close()) // which waits for the chores
	testenv.WantError(t, s.Err(), handoff.ErrClosed, "")
}
