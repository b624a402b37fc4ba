package store_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

func TestAQuietWriterGoesAheadOfBusyOnesAndNoneStarves(t *testing.T) {
	const busy = 12
	s := ownFile(t).open(t)
	var turns atomic.Int64
	var each [busy]atomic.Int64
	var writers sync.WaitGroup
	defer writers.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for i := range busy {
		w := s.NewContender()
		writers.Go(func() {
			for ctx.Err() == nil {
				_ = w.Write(ctx, nil, func(*batch) error {
					time.Sleep(store.MaxTxTime)
					turns.Add(1)
					each[i].Add(1)
					return nil
				})
			}
		})
	}
	testenv.Eventually(t, "all have had a turn", func() bool { return turns.Load() > busy })

	quiet := s.NewContender()
	calls, passed := int64(0), int64(0)
	for ; turns.Load() < 5*busy; calls++ {
		before := turns.Load()
		testenv.Must(t, quiet.Write(ctx, nil, func(*batch) error {
			passed += turns.Load() - before
			return nil
		}))
	}
	if passed > 3*calls {
		t.Errorf("its %d jobs waited for %d turns of others", calls, passed)
	}
	for i := range each {
		if n := each[i].Load(); n < 3 {
			t.Errorf("busy writer %d had %d turns in five rounds", i, n)
		}
	}
}

func TestAJobCanBeWithdrawnOnlyBeforeItBegins(t *testing.T) {
	s := ownFile(t).open(t)
	withdraw := make(chan struct{})
	testenv.Must(t, s.NewContender().Write(t.Context(), withdraw, func(b *batch) error {
		close(withdraw)
		if err := s.NewContender().Write(t.Context(), withdraw, putting("late")); !errors.Is(err, store.ErrWithdrawn) {
			t.Errorf("a job that had not begun gave %v", err)
		}
		b.put("begun")
		return nil
	}))
	wantStored(t, s, map[string]bool{"begun": true, "late": false})
}

// slowToSync calls a function when a commit can be seen, and has yet to return.
type slowToSync struct {
	database
	committed func()
}

func (d slowToSync) Write(fn func(store.InboxTx) error) error {
	defer d.committed()
	return d.database.Write(fn)
}

// R12
func TestReadSyncedWaitsForASyncAndForNoJob(t *testing.T) {
	var s *testStore
	var duringJob, duringSync error
	read := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		return s.ReadSynced(ctx, func(store.InboxTx) error { return nil })
	}
	setup := ownFile(t)
	setup.wrap = func(db database) database {
		return slowToSync{db, sync.OnceFunc(func() { duringSync = read(50 * time.Millisecond) })}
	}
	s = setup.open(t)
	testenv.Must(t, s.Write(t.Context(), func(b *batch) error {
		b.put("a")
		duringJob = read(time.Minute)
		return nil
	}))
	testenv.Must(t, duringJob)
	testenv.WantError(t, duringSync, context.DeadlineExceeded, "")
}

func TestAJobThatHasEndedATransactionBeginsTheNext(t *testing.T) {
	s := ownFile(t).open(t)
	heavy := s.NewContender()
	var order []string
	note := func(name string) func(*batch) error {
		return func(*batch) error { order = append(order, name); return nil }
	}
	var others sync.WaitGroup
	enqueue := func(submit func() error) {
		before := s.Waiting()
		others.Go(func() { _ = submit() })
		testenv.Eventually(t, "the job waits", func() bool { return s.Waiting() > before })
	}
	heavy.SetUsualTurn(store.MaxTxTime)
	testenv.Must(t, s.Write(t.Context(), func(b *batch) error {
		enqueue(func() error { return heavy.WriteAlone(t.Context(), nil, note("alone")) })
		b.onApply = func() { enqueue(func() error { return s.Write(t.Context(), note("later")) }) }
		return nil
	}))
	others.Wait()
	if order[0] != "alone" {
		t.Fatalf("the jobs ran in the order %v", order)
	}
}

func TestJobsThatPassGetOnlyTheirShare(t *testing.T) {
	s := ownFile(t).open(t)
	heavy := s.NewContender()
	heavy.SetUsualTurn(store.MaxTxTime)
	passed, passedHeavy := 0, 0
	calls := []call{{
		submit: func(ctx context.Context, fn func(*batch) error) error { return heavy.Write(ctx, nil, fn) },
		fn:     func(*batch) error { passedHeavy = passed; return nil },
	}}
	for range 5 { // nothing is known of these, so they are taken to be short
		calls = append(calls, call{s.Write, func(*batch) error { time.Sleep(store.MaxTxTime); passed++; return nil }})
	}
	testenv.Must(t, errors.Join(queued(t, s, calls...)...))
	if passedHeavy != 1 {
		t.Fatalf("%d went ahead of the oldest job", passedHeavy)
	}
}
