//go:build faults && linux

package reliability

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/deaths"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// R17: the audit takes no answer but the handler's own, so no operation has failed for being killed.
//
// A process that is killed often cannot show a leak. So the first sender is
// never killed, and nor is the receiver in the second half.
func TestSoak(t *testing.T) {
	t.Parallel()
	const senders, perRound = 8, 125
	rounds, random := size(40, 1000), seeded(t)
	w := newWitness(t, app{Root: shortTempDir(t), Period: 1000, Pad: 1024}, senders)
	start := func(i, upTo int) *process {
		if i == senders {
			return w.receiver(role{})
		}
		return w.sender(role{Index: i, UpTo: upTo, Batch: 64, Ahead: 2000})
	}
	var children []*process
	for i := range senders + 1 {
		children = append(children, start(i, 0))
	}
	slowest := func() int {
		least := w.answered(0)
		for i := range senders {
			least = min(least, w.answered(i))
		}
		return least
	}
	var senderUse, receiverUse []use
	began, receiverKills, handlerKills, busyKills := time.Now(), 0, 0, 0
	for round := 1; round <= rounds; round++ {
		upTo := round * perRound
		for _, p := range children[:senders] {
			p.command("upto", upTo)
		}
		time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
		victim := 1 + random.IntN(senders-1)
		if round <= rounds/2 && random.IntN(2) == 0 {
			victim, receiverKills = senders, receiverKills+1
		}
		children[victim].kill()
		if children[victim].mentioned("error") {
			t.Fatalf("an app was told %q", children[victim].said("error"))
		}
		if victim == senders && w.diedInHandler() {
			handlerKills++
		}
		if victim == senders && slowest() < upTo || victim < senders && w.answered(victim) < upTo {
			busyKills++
		}
		children[victim] = start(victim, upTo)
		// Senders may fall a little behind, except when use is measured.
		lag, measuring := 3*perRound, round%(rounds/min(rounds/2, 50)) == 0
		if measuring {
			lag = 0
		}
		testenv.Eventually(t, "the senders keep up", func() bool { return slowest() >= upTo-lag })
		if measuring {
			senderUse = append(senderUse, children[0].measure())
			if round > rounds/2 {
				receiverUse = append(receiverUse, children[senders].measure())
			}
		}
	}
	t.Logf("%d operations in %v; %d kills, %d of the receiver, %d of those in a handler, %d with work in hand",
		senders*perRound*rounds, time.Since(began).Round(time.Second), rounds, receiverKills, handlerKills, busyKills)
	wantLevel(t, "the first sender", senderUse)
	wantLevel(t, "the receiver", receiverUse)
	slices.Reverse(children) // finish closes the first one last
	w.finish(senders*perRound*rounds, children...)
}

// diedInHandler reads a copy of what a dead receiver has left, since reading it counts the death.
func (w *witness) diedInHandler() bool {
	left, err := os.ReadFile(filepath.Join(w.Root, "endpoints", rig.To, "deaths"))
	if err != nil {
		return false // it was killed as it first started
	}
	path := filepath.Join(w.Root, "copy")
	testenv.Must(w.t, os.WriteFile(path, left, 0o600))
	tally, err := deaths.Open(path)
	testenv.Must(w.t, err)
	defer tally.Close()
	return tally.DiedInHandler
}

// wantLevel compares the medians of the first and the last third of the samples.
func wantLevel(t *testing.T, who string, samples []use) {
	median := func(samples []use, of func(use) int) int {
		return of(slices.SortedFunc(slices.Values(samples), func(a, b use) int { return cmp.Compare(of(a), of(b)) })[len(samples)/2])
	}
	third := len(samples) / 3
	for _, m := range []struct {
		name  string
		of    func(use) int
		slack int
	}{
		{"KiB of heap and stacks", func(u use) int { return u.bytes >> 10 }, 1024},
		{"goroutines", func(u use) int { return u.goroutines }, 6},
		{"descriptors", func(u use) int { return u.descriptors }, 3},
	} {
		early, late := median(samples[:third], m.of), median(samples[len(samples)-third:], m.of)
		t.Logf("%s: %d %s early, %d late", who, early, m.name, late)
		if late > early+m.slack {
			t.Errorf("%s leaks", who)
		}
	}
}
