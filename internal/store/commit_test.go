package store_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// queuedInBatches is queued, and also returns the batch of each run of a job, numbered from 0.
func queuedInBatches(t *testing.T, s *testStore, calls ...call) (errs []error, numbers []int) {
	var seen []*batch
	var watched []call
	for _, c := range calls {
		watched = append(watched, call{c.submit, func(b *batch) error {
			if !slices.Contains(seen, b) {
				seen = append(seen, b)
			}
			numbers = append(numbers, len(seen)-1)
			return c.fn(b)
		}})
	}
	errs = queued(t, s, watched...)
	return errs, numbers
}

func TestWaitingJobsShareATransactionUpToItsLimits(t *testing.T) {
	s := ownFile(t).open(t)
	small := call{s.Write, putting("small")}
	alone := call{s.WriteAlone, putting("small")}
	large := call{s.Write, func(b *batch) error {
		b.charge(store.MaxTxBytes)
		return nil
	}}
	slow := call{s.Write, func(*batch) error {
		time.Sleep(store.MaxTxTime)
		return nil
	}}
	want := []int{0, 0, 0, 1, 1, 2, 3, 4}
	// A loaded machine can use up a transaction's time, so it gets more than one try.
	testenv.Eventually(t, fmt.Sprint("the batches are ", want), func() bool {
		errs, got := queuedInBatches(t, s, small, small, large, small, slow, small, alone, small)
		testenv.Must(t, errors.Join(errs...))
		return slices.Equal(got, want)
	})
}

func TestOneJobsErrorIsItsOwnAndNoJobRunsTwice(t *testing.T) {
	s := ownFile(t).open(t)
	errNo := errors.New("no")
	errs, runs := queuedInBatches(t, s,
		call{s.Write, putting("a")},
		call{s.Write, func(*batch) error { return errNo }},
		call{s.WriteAlone, func(b *batch) error {
			b.put("undone")
			return errNo
		}},
		call{s.Write, putting("b")})
	if !slices.Equal(errs, []error{nil, errNo, errNo, nil}) || len(runs) != 4 {
		t.Fatalf("got %v after %d runs", errs, len(runs))
	}
	wantStored(t, s, map[string]bool{"a": true, "b": true, "undone": false})
}

func TestAFullDiskRollsBackAndWorkResumes(t *testing.T) {
	s := appsDB(t, &bbolt.Options{MaxSize: 1 << 20}).open(t)
	err := s.Write(t.Context(), func(b *batch) error {
		b.onApply = func() { t.Error("the batch was applied") }
		b.put("big")
		return b.putValue(make([]byte, 2<<20))
	})
	testenv.WantError(t, err, handoff.ErrDiskFull, "store.db")
	if errors.Is(err, store.ErrUncertain) {
		t.Fatalf("after %v, the write is not plainly undone", err)
	}
	testenv.Must(t, s.Write(t.Context(), putting("small")))
	wantStored(t, s, map[string]bool{"big": false, "small": true})
}

// The app's code is guarded, so only a bug in the library can do this.
func TestAJobThatEndsItsGoroutineHangsNobody(t *testing.T) {
	s := ownFile(t).open(t)
	err := s.Write(t.Context(), func(*batch) error {
		runtime.Goexit()
		return nil
	})
	testenv.WantError(t, err, handoff.ErrStopped, "did not return")
	testenv.WantError(t, s.Write(t.Context(), putting("a")), handoff.ErrStopped, "")
}
