package store_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/internal/wait"
)

func TestAJobIsWithdrawnOnlyBeforeItBegins(t *testing.T) {
	s := ownFile(t).open(t)
	ctx, cancel := context.WithCancel(t.Context())
	testenv.Must(t, s.Write(ctx, func(b *batch) error {
		cancel()
		soon, cancelSoon := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancelSoon()
		if err := s.Write(soon, putting("withdrawn")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the inner job gave %v", err)
		}
		b.put("begun")
		return nil
	}))
	testenv.Must(t, s.Write(t.Context(), putting("next")))
	wantStored(t, s, map[string]bool{"begun": true, "withdrawn": false})
}

func TestOnlyAStuckCommitOutlastsAContextAsUncertain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		bytes     int
		inJob     time.Duration
		inCommit  time.Duration
		uncertain bool
	}{
		"a long job":    {inJob: store.CommitGrace + time.Second},
		"a large write": {bytes: 100 * store.SlowBytesPerSecond, inCommit: store.CommitGrace + time.Second},
		"a stuck one":   {inCommit: time.Hour, uncertain: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := ownFile(t).open(t)
			ctx, cancel := context.WithCancel(t.Context())
			stuck, unstick := context.WithCancel(t.Context())
			err := s.Write(ctx, func(b *batch) error {
				cancel()
				time.Sleep(c.inJob)
				b.charge(c.bytes)
				b.onFlush = func() { wait.Sleep(stuck, c.inCommit) }
				b.put("a")
				return nil
			})
			unstick()
			if c.uncertain {
				testenv.WantError(t, err, store.ErrUncertain, context.Canceled.Error())
			} else {
				testenv.Must(t, err)
			}
			testenv.Must(t, s.Write(t.Context(), putting("b")))
			wantStored(t, s, map[string]bool{"a": true})
		})
	}
}
