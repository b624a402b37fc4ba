//go:build faults && linux

package reliability

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// A layout says whose files are on the disk that loses power. With both, the
// drop folder is there too.
type layout struct {
	name              string
	senders, receiver bool
}

var layouts = []layout{{"sender", true, false}, {"receiver", false, true}, {"both", true, true}}

func (l layout) on(t *testing.T, d *disk) app {
	a := app{Root: d.dir, Period: 20, Pad: 64 << 10}
	if !l.receiver {
		a.Root, a.Outbox = shortTempDir(t), d.dir
	} else if !l.senders {
		a.Root, a.Inbox = shortTempDir(t), d.dir
	}
	return a
}

// S6, R11, R12: what an app was told stays true through power cuts.
func TestPowerCuts(t *testing.T) {
	t.Parallel()
	for _, l := range layouts {
		t.Run(l.name, func(t *testing.T) { testenv.Must(t, cutPower(t, l, size(8, 100), syncPlan{})) })
	}
}

// The control: the test above can fail.
func TestPowerCutsWithSyncingOff(t *testing.T) {
	t.Parallel()
	for _, l := range layouts {
		t.Run(l.name, func(t *testing.T) {
			err := cutPower(t, l, size(8, 100), syncPlan{Off: true})
			if !errors.Is(err, errBroken) {
				t.Fatalf("got %v; want a broken promise", err)
			}
			t.Log(err)
		})
	}
}

// An outage is a receiver and two senders that are restarted after each cut.
type outage struct {
	*witness
	layout   layout
	syncs    syncPlan
	children [3]*process // the receiver is last
}

func (o *outage) onDisk(i int) bool { return i < 2 && o.layout.senders || i == 2 && o.layout.receiver }

func (o *outage) start(i int) {
	if p := o.children[i]; p != nil && !p.ended() {
		return
	}
	r := role{Index: i, UpTo: math.MaxInt32, Batch: 1 + 15*i, Ahead: 200}
	if o.onDisk(i) {
		r.Syncs = o.syncs
	}
	if i == 2 {
		o.children[i] = o.receiver(r)
	} else {
		o.children[i] = o.sender(r)
	}
}

// complaint returns an error that an app was given. None is expected.
func (o *outage) complaint() error {
	for _, p := range o.children {
		if p != nil && p.mentioned("error") {
			return broken("an app was told: %s", p.said("error")[0])
		}
	}
	return nil
}

// work runs the apps up to a random moment, and reports whether that is in mid-flow.
func (o *outage) work(random *rand.Rand) (flowing bool) {
	before, plot := o.answered(0)+o.answered(1), random.IntN(10)
	for i := range o.children {
		// A receiver that is late or absent makes the senders leave drop files.
		if i < 2 || plot > 1 || o.children[i] == nil {
			o.start(i)
		}
	}
	flowing = plot > 2
	if flowing {
		testenv.Eventually(o.t, "answers flow", func() bool { return o.answered(0)+o.answered(1) > before || o.complaint() != nil })
	}
	time.Sleep(time.Duration(random.Int64N(int64(80 * time.Millisecond))))
	if plot == 1 {
		o.start(2)
		time.Sleep(time.Duration(random.Int64N(int64(40 * time.Millisecond))))
	}
	return flowing
}

func cutPower(t *testing.T, l layout, cuts int, syncs syncPlan) error {
	random, d := seeded(t), newExt4(t, 1024)
	o := &outage{witness: newWitness(t, l.on(t, d), 2), layout: l, syncs: syncs}
	inFlow := 0
	// The run ends on a cut in mid-flow, so that there is always something to lose.
	for done, flowing := 0, false; done < cuts || !flowing; done++ {
		flowing = o.work(random)
		if flowing {
			inFlow++
		}
		var victims []*process
		for i, p := range o.children {
			if o.onDisk(i) {
				victims = append(victims, p)
			}
		}
		d.cut(victims...)
		if err := o.complaint(); err != nil {
			return err
		}
		cuts = max(cuts, done+1)
	}
	for _, p := range o.children {
		p.kill()
	}
	total, err := o.audit()
	t.Logf("%d cuts, %d of them while answers flowed; %d operations", cuts, inFlow, total)
	return errors.Join(o.complaint(), err)
}

// D1, D2: once Close has returned nil, the work is done even if the sender never runs again.
func TestDropFilesSurviveAPowerCut(t *testing.T) {
	t.Parallel()
	const count = 30
	d := newExt4(t, 64)
	w := newWitness(t, app{Root: d.dir, Outbox: shortTempDir(t), Period: 20}, 1)
	s := w.sender(role{UpTo: count, Batch: 4, Ahead: count})
	testenv.Eventually(t, "all is enqueued", func() bool { return w.enqueued(0) == count })
	s.stop()
	s.await("closed")
	d.cut()
	w.awaitDropped(count)
	w.mustAudit()
}
