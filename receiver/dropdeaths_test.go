package receiver

import (
	"testing"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// D9, R17
func TestOnlyADeathOutsideHandlersChangesAFilesCount(t *testing.T) {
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
}
