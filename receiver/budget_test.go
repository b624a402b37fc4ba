package receiver

import (
	"context"
	"testing"
	"testing/synctest"
)

// tryTake starts to take room, and returns a function that reports whether it has got it by now.
func tryTake(ctx context.Context, s *share, size int) (taken func() bool) {
	got := false
	go func() { got = s.take(ctx, size) }()
	synctest.Wait()
	return func() bool {
		synctest.Wait()
		return got
	}
}

func TestEachPoolServesInOrderAndNeitherWaitsForTheOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const large = 16 << 20
		b := newBudget()
		leaves, leave := context.WithCancel(t.Context())
		defer leave()
		for range 30 {
			tryTake(t.Context(), b.newShare(), aheadBytes)
		}
		first := b.newShare()
		for _, s := range []*share{first, b.newShare(), b.newShare()} {
			if !tryTake(t.Context(), s, large)() {
				t.Fatal("a large frame waits for those that read ahead")
			}
		}
		tryTake(leaves, b.newShare(), large)
		earlier := tryTake(t.Context(), b.newShare(), large)
		later := tryTake(t.Context(), b.newShare(), 3<<20)
		if earlier() || later() {
			t.Fatal("a frame got past the limit, or past one that came before it")
		}
		if !tryTake(t.Context(), b.newShare(), freeBytes)() {
			t.Fatal("a small frame waits")
		}
		leave()
		first.add(-large)
		if !earlier() || !later() {
			t.Fatal("room that was given back went unused")
		}
	})
}
