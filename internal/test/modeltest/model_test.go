package modeltest

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

var (
	firstSeed = flag.Uint64("first", 0, "the first seed of the random test")
	seedCount = flag.Uint64("seeds", 32, "how many seeds to run")
)

const (
	stepsPerRun = 120
	runsAtOnce  = 8 // they mostly wait
)

// An operation is one that was enqueued, in any history of the outbox.
type operation struct {
	id      handoff.ID
	task    task
	exposed bool     // a copy without a request to cancel may reach the receiver
	stopped bool     // it was cancelled before that
	answers []answer // the different ones that the app was given
}

// A model drives both apps, and remembers what they were told and did. The seed
// fixes its steps; how they interleave with the library's goroutines is left to chance.
type model struct {
	*rig.World
	front, back *rig.World // the relay's two ends
	random      *rand.Rand

	// What this run does.
	restoresSender, restoresReceiver bool
	onResult, crashes, wildClock     bool

	inbox, outbox *bbolt.DB
	receiver      *receiver.Receiver // nil while it is closed
	sender        *sender.Sender

	tokens    int
	all       []*operation
	queue     []*operation   // those of the surviving outbox
	seen      int            // how many of those have had their answers read
	timelines [][]*operation // the queues that restoring has replaced
	cancelled map[handoff.ID]bool
	effects   map[int64]effect // all that were ever committed, by serial number
	lostAt    map[int64]int64  // what losses was when the receiver lost an effect

	restoredSinceDrain bool // the receiver's store
	mayHaveToldOfLoss  bool // the receiver has run since then

	inboxBackup, outboxBackup []byte
	queueBackup               []*operation
	seenBackup                int
	copies                    []copied
	republished               []endpoint.DropFile

	serials, jumps, losses, faultRate atomic.Int64
	count                             func(event string)

	mu    sync.Mutex
	noise *rand.Rand
	calls map[int]int // by token
	tapes []*tape
}

func newModel(t *testing.T, seed uint64, count func(string)) *model {
	m := &model{
		World: rig.New(t), back: rig.New(t), random: rand.New(rand.NewPCG(seed, 0)), noise: rand.New(rand.NewPCG(seed, 1)), count: count,
		restoresSender: seed&1 != 0, restoresReceiver: seed&2 != 0, onResult: seed&4 != 0, crashes: seed&8 != 0,
		cancelled: map[handoff.ID]bool{}, effects: map[int64]effect{}, lostAt: map[int64]int64{}, calls: map[int]int{},
	}
	m.wildClock = m.random.IntN(3) == 0
	m.faultRate.Store(int64(1 + m.random.IntN(6)))
	m.inbox, m.outbox, m.front = m.DB(), m.DB(), m.back.Relay(m.unreliable)
	t.Cleanup(func() { _, _ = m.inbox.Close(), m.outbox.Close() }) // restoring replaces them
	return m
}

func (m *model) run() {
	var bag []int
	for i, step := range steps {
		bag = append(bag, slices.Repeat([]int{i}, step.weight)...)
	}
	var taken []string
	defer func() {
		if m.T.Failed() {
			m.T.Log("the steps were:", strings.Join(taken, ", "))
		}
	}()
	// The order is drawn first, since a step's own draws depend on timing.
	plan := make([]int, stepsPerRun)
	for i := range plan {
		plan[i] = bag[m.random.IntN(len(bag))]
	}
	for _, i := range plan {
		taken = append(taken, steps[i].name)
		steps[i].do(m)
	}
	m.checkDropsAlone()
	m.drain()
	for range 5 { // whatever still turns up changes nothing
		m.replay()
	}
	m.drain()
}

func TestGuaranteesAgainstAModel(t *testing.T) {
	var mu sync.Mutex
	events := map[string]int{}
	count := func(event string) {
		mu.Lock()
		defer mu.Unlock()
		events[event]++
	}
	var next atomic.Uint64
	var runs sync.WaitGroup
	for range runsAtOnce {
		runs.Go(func() {
			for n := next.Add(1) - 1; n < *seedCount && !t.Failed(); n = next.Add(1) - 1 {
				t.Run(fmt.Sprint("seed=", *firstSeed+n), func(t *testing.T) { newModel(t, *firstSeed+n, count).run() })
			}
		})
	}
	runs.Wait()
	for _, event := range slices.Sorted(maps.Keys(events)) {
		t.Logf("%7d %s", events[event], event)
	}
	// A run in which these never happen would prove little.
	for _, event := range []string{"late frames: forgotten", "IDs used anew", "answers: cancelled", "losses that must be told", "restored senders", "lost files", "lost receipts"} {
		if events[event] == 0 && *seedCount >= 32 && !t.Failed() {
			t.Errorf("there were no %s", event)
		}
	}
	rig.WantNoGoroutines(t)
}
