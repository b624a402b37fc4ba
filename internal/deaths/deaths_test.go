package deaths

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// A life is one process. Closing a tally with marks in it is all that a death does.
type life struct {
	*Tally
	t    *testing.T
	path string
}

func firstLife(t *testing.T) *life {
	l := &life{t: t, path: filepath.Join(t.TempDir(), "deaths")}
	l.open()
	t.Cleanup(func() { testenv.Must(t, l.Close()) })
	return l
}

func (l *life) open() {
	var err error
	l.Tally, err = Open(l.path)
	testenv.Must(l.t, err)
}

func (l *life) die() {
	testenv.Must(l.t, l.Close())
	l.open()
}

// deathsUntilDeadly gives up at 100.
func (l *life) deathsUntilDeadly(key Key, run func()) (deaths int) {
	for ; deaths < 100; deaths++ {
		if deadly, _ := l.Check(key, time.Now()); deadly {
			break
		}
		run()
		l.die()
	}
	return deaths
}

func TestADeathCountsOnlyAgainstAHandlerThatRanAlone(t *testing.T) {
	for name, c := range map[string]struct {
		run  func(*life)
		want int
	}{
		"alone":                {func(l *life) { l.Enter(1) }, 5},
		"after another's end":  {func(l *life) { l.Enter(2).Leave(); l.Enter(1) }, 5},
		"long into the call":   {func(l *life) { l.Enter(1).Long() }, 25},
		"after a long call":    {func(l *life) { m := l.Enter(2); m.Leave(); l.Enter(1); m.Long() }, 5},
		"beside another":       {func(l *life) { l.Enter(1); l.Enter(2) }, 100},
		"after its return":     {func(l *life) { l.Enter(1).Leave() }, 100},
		"after a final answer": {func(l *life) { l.Forget(1); l.Enter(1) }, 100},
	} {
		t.Run(name, func(t *testing.T) {
			l := firstLife(t)
			if got := l.deathsUntilDeadly(1, func() { c.run(l) }); got != c.want {
				t.Fatalf("it took %d deaths; want %d", got, c.want)
			}
		})
	}
}

func TestSuspectsTakeTurnsAfterASecondSharedDeath(t *testing.T) {
	l, now := firstLife(t), time.Now()
	wantWaits := func(at time.Time, want ...time.Duration) {
		t.Helper()
		for key, want := range want {
			if _, got := l.Check(Key(key), at); got != want {
				t.Fatalf("operation %d must wait %v; want %v", key, got, want)
			}
		}
	}
	dieAmong := func(keys ...Key) {
		for _, key := range keys {
			l.Enter(key)
		}
		l.die()
	}
	dieAmong(0, 1, 2)
	wantWaits(now, 0, 0, 0, 0)
	dieAmong(0, 1, 2)
	wantWaits(now, 6*time.Second, 3*time.Second, 0, 0)
	wantWaits(now.Add(4*time.Second), 2*time.Second, 0, 0, 0)
	dieAmong(2, 1, 0)
	wantWaits(now, 0, 6*time.Second, 12*time.Second, 0)
	l.Forget(0)
	wantWaits(now, 0, 0, 6*time.Second, 0)
}

func TestTheTableNeverRunsOutOfRoomForANewSuspect(t *testing.T) {
	l := firstLife(t)
	for round := range 3 {
		for i := range slots + 10 {
			l.Enter(Key(1000*slots*(round+1) + i))
		}
		l.die()
	}
	for i := range 2 * slots {
		l.Enter(Key(100 + i)).Leave()
	}
	if got := l.deathsUntilDeadly(1, func() { l.Enter(1) }); got != rules.DeathLimit {
		t.Fatalf("it took %d deaths", got)
	}
}

func TestAFileThatIsUnusableStopsNoHandler(t *testing.T) {
	folder, err := Open(t.TempDir())
	if err == nil {
		t.Fatal("a folder was taken for the file")
	}
	folder.Enter(1).Leave()
	testenv.Must(t, folder.Close())

	if runtime.GOOS == "windows" {
		return // a mapped file cannot be cut short there
	}
	l := firstLife(t)
	testenv.Must(t, os.Truncate(l.path, 0))
	l.Enter(1)
	l.die()
	if l.DiedInHandler {
		t.Fatal("a mark came from nowhere")
	}
}
