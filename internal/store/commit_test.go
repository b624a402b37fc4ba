package store

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/testenv"
	"github.com/localhandoff/handoff/internal/wait"
)

type call struct {
	submit func(context.Context, func(*Tx) error) error
	fn     func(*Tx) error
}

// queued has all the calls waiting, in order, before the first one runs. It
// returns their errors, and their transactions numbered from 0.
func queued(t *testing.T, s *Store, calls ...call) (errs []error, batches []int) {
	entered, release, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		_ = s.Alone(t.Context(), func(*Tx) error { close(entered); <-release; return nil })
	}()
	<-entered
	errs = make([]error, len(calls))
	var seen []*bbolt.Tx
	for i, c := range calls {
		go func() {
			errs[i] = c.submit(t.Context(), func(tx *Tx) error {
				if !slices.Contains(seen, tx.Bolt) {
					seen = append(seen, tx.Bolt)
				}
				batches = append(batches, len(seen)-1)
				return c.fn(tx)
			})
			done <- struct{}{}
		}()
		testenv.Eventually(t, "the job waits", func() bool {
			s.queue.mu.Lock()
			defer s.queue.mu.Unlock()
			return len(s.queue.waiting) == i+1
		})
	}
	close(release)
	for range calls {
		<-done
	}
	return errs, batches
}

func TestWaitingJobsShareATransactionUpToItsLimits(t *testing.T) {
	s := openStore(t, ownFile(t))
	small := call{s.Do, putting("small", nil)}
	large := call{s.Do, func(tx *Tx) error { tx.Charge(maxTxBytes); return nil }}
	slow := call{s.Do, func(*Tx) error { time.Sleep(maxTxTime); return nil }}
	want := []int{0, 0, 0, 1, 1, 2, 3, 4}
	// A loaded machine can use up a transaction's time, so it gets more than one try.
	testenv.Eventually(t, fmt.Sprint("the batches are ", want), func() bool {
		errs, got := queued(t, s, small, small, large, small, slow, small, call{s.Alone, small.fn}, small)
		testenv.Must(t, errors.Join(errs...))
		return slices.Equal(got, want)
	})
}

func TestOneJobsErrorIsItsOwnAndNoJobRunsTwice(t *testing.T) {
	s, failure := openStore(t, ownFile(t)), errors.New("no")
	errs, ran := queued(t, s, call{s.Do, putting("a", nil)}, call{s.Do, func(*Tx) error { return failure }},
		call{s.Alone, func(tx *Tx) error { return errors.Join(putting("undone", nil)(tx), failure) }}, call{s.Do, putting("b", nil)})
	if errs[0] != nil || !errors.Is(errs[1], failure) || !errors.Is(errs[2], failure) || errs[3] != nil || len(ran) != 4 {
		t.Fatalf("got %v after %d calls", errs, len(ran))
	}
	if rowAt(t, s, "a") == nil || rowAt(t, s, "b") == nil || rowAt(t, s, "undone") != nil {
		t.Fatal("the wrong rows were committed")
	}
}

func TestAJobIsWithdrawnOnlyBeforeItBegins(t *testing.T) {
	s := openStore(t, ownFile(t))
	ctx, cancel := context.WithCancel(t.Context())
	testenv.Must(t, s.Do(ctx, func(tx *Tx) error {
		cancel()
		soon, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if err := s.Do(soon, putting("withdrawn", nil)); !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("the inner job gave %w", err)
		}
		return putting("begun", nil)(tx)
	}))
	testenv.Must(t, s.Do(t.Context(), putting("next", nil)))
	if rowAt(t, s, "begun") == nil || rowAt(t, s, "withdrawn") != nil {
		t.Fatal("the wrong rows were committed")
	}
}

func TestAFullDiskRollsBackAndWorkResumes(t *testing.T) {
	s := openStore(t, appsDB(t, &bbolt.Options{MaxSize: 1 << 20}))
	committed := true
	err := s.Do(t.Context(), func(tx *Tx) error {
		tx.Finally(func(ok bool) { committed = ok })
		return putting("big", make([]byte, 2<<20))(tx)
	})
	testenv.WantError(t, err, handoff.ErrDiskFull, "store.db")
	testenv.Must(t, s.Do(t.Context(), putting("small", nil)))
	if committed || errors.Is(err, ErrUncertain) || rowAt(t, s, "big") != nil {
		t.Fatalf("after %v, the write is not plainly undone", err)
	}
}

func TestAFailedCommitStopsTheStore(t *testing.T) {
	s := openStore(t, ownFile(t))
	testenv.Must(t, s.file.Close()) // so that bbolt's writes fail
	testenv.WantError(t, s.Do(t.Context(), putting("a", nil)), ErrUncertain, "store.db")
	<-s.Stopped()
	testenv.WantError(t, s.Do(t.Context(), func(*Tx) error { return nil }), handoff.ErrStopped, "store.db")
	testenv.WantError(t, s.View(t.Context(), func(*Tx) error { return nil }), handoff.ErrStopped, "store.db")
}

// The app's code is guarded, so only a bug in the library can do this.
func TestAJobThatEndsItsGoroutineHangsNobody(t *testing.T) {
	s := openStore(t, ownFile(t))
	testenv.WantError(t, s.Do(t.Context(), func(*Tx) error { runtime.Goexit(); return nil }), handoff.ErrStopped, "did not return")
	testenv.WantError(t, s.Do(t.Context(), putting("a", nil)), handoff.ErrStopped, "")
}

func TestOnlyAStuckCommitOutlastsAContextAsUncertain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		bytes     int
		inJob     time.Duration
		inCommit  time.Duration
		uncertain bool
	}{
		"a long job":    {inJob: commitGrace + time.Second},
		"a large write": {bytes: 100 * slowBytesPerSecond, inCommit: commitGrace + time.Second},
		"a stuck one":   {inCommit: time.Hour, uncertain: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := openStore(t, ownFile(t))
			ctx, cancel := context.WithCancel(t.Context())
			unstuck, unstick := context.WithCancel(t.Context())
			err := s.Do(ctx, func(tx *Tx) error {
				cancel()
				time.Sleep(c.inJob)
				tx.Charge(c.bytes)
				tx.OnFlush(func() { wait.Sleep(unstuck, c.inCommit) })
				return putting("a", nil)(tx)
			})
			unstick()
			if c.uncertain {
				testenv.WantError(t, err, ErrUncertain, context.Canceled.Error())
			} else {
				testenv.Must(t, err)
			}
			testenv.Must(t, s.Do(t.Context(), putting("b", nil)))
			if rowAt(t, s, "a") == nil {
				t.Fatal("the row is missing")
			}
		})
	}
}
