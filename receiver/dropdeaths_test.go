package receiver

import (
	"testing"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// D9, R17
func TestAFileIsChargedOnlyWithItsOwnDeathsOutsideHandlers(t *testing.T) {
	folder, err := endpoint.New(t.TempDir(), "test.to")
	testenv.Must(t, err)
	file, err := folder.PublishDrop(rules.OutboxID{1}, 1, []byte("content"))
	testenv.Must(t, err)
	launch := func(diedInHandler bool) *fileDeaths {
		deaths := new(fileDeaths)
		deaths.open(folder, make(limiter, 1), diedInHandler)
		return deaths
	}
	begin := func(deaths *fileDeaths) *attempt {
		attempt, err := deaths.begin(file)
		testenv.Must(t, err)
		return attempt
	}

	begin(launch(false))
	begin(launch(false))
	deaths := launch(false)
	if got := deaths.count(file); got != 2 {
		t.Fatalf("two attempts that did not end count as %d", got)
	}
	begin(deaths).whileUnlocked(func() {
		if got := launch(true).count(file); got != 2 {
			t.Fatalf("a death in an external handler has made the count %d", got)
		}
	})

	// Another file takes its turn during the call, and has not finished when that returns.
	deaths = launch(true)
	waiting, returned := begin(deaths), make(chan struct{})
	go func() {
		defer close(returned)
		waiting.whileUnlocked(deaths.oneAtATime.Lock)
	}()
	testenv.Eventually(t, "the other file's death would not be counted", func() bool { return deaths.count(file) == 2 })
	deaths.oneAtATime.Unlock()
	<-returned
	if got := deaths.count(file); got != 3 {
		t.Fatalf("once the attempt goes on, its own death would make the count %d", got)
	}
}
