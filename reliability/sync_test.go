//go:build faults && linux

package reliability

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/sender"
)

// The operations of a story: one for each kind of handler, a refusal, and one that grows the files.
const storyLength = 6

// A story takes one side from nothing on disk to a clean close, unless a fault ends it.
type story struct {
	name       string
	ofReceiver bool // the victim; otherwise it is the sender
	apart      bool // the other side is closed meanwhile, so the work goes by drop file
	shrinks    bool // it starts with a large backlog, and the syncs count from the rewriting of the file
	ownDB      bool // the outbox is in the app's database, which exists already
}

// A mishap is what happens at the chosen sync, and before the power cut that follows.
type mishap struct {
	name   string
	eio    bool
	reopen bool // the next process answers from what it finds, up to its first commit
}

// S6, R12, D2: whichever sync is the last, or fails, no answer rests on it.
func TestEachSync(t *testing.T) {
	t.Parallel()
	stories := []story{
		{name: "sender"}, {name: "sender dropping", apart: true},
		{name: "receiver", ofReceiver: true}, {name: "receiver of drops", ofReceiver: true, apart: true},
		{name: "sender in its own database", ownDB: true}, {name: "sender shrinking", shrinks: true},
	}
	mishaps := []mishap{{"death and reopening", false, true}, {"EIO", true, false}, {"death", false, false}, {"EIO and reopening", true, true}}
	for _, s := range stories[:size(4, 6)] {
		for _, m := range mishaps[:size(2, 4)] {
			t.Run(s.name+"/"+m.name, func(t *testing.T) { s.hitEachSync(t, m) })
		}
	}
}

func (s story) hitEachSync(t *testing.T, m mishap) {
	d := newExt4(t, 1024)
	var hit []string
	for n := 1; ; n++ {
		var path string
		if !t.Run(fmt.Sprint(n), func(t *testing.T) { path = s.tell(t, d, m, n) }) {
			return
		}
		if path == "" {
			break
		}
		hit = append(hit, cmp.Or(filepath.Ext(path), "folder"))
	}
	t.Logf("%d syncs", len(hit))
	if !slices.Contains(hit, "folder") || !slices.Contains(hit, ".new") && !s.ownDB || !slices.Contains(hit, ".db") && !s.shrinks {
		t.Errorf("the syncs hit were %q; want those of a folder, a new file and a commit", hit)
	}
}

// A telling is one run of a story.
type telling struct {
	story
	*witness
	other *process // the side that is not the victim, if it runs
}

// tell returns the file whose sync was hit, or "" if the story has fewer than n syncs.
func (s story) tell(t *testing.T, d *disk, m mishap, n int) (path string) {
	a, plan := app{Root: filepath.Join(d.dir, fmt.Sprint("r", n)), Period: 20, Pad: 1 << 20}, syncPlan{At: n, EIO: m.eio}
	if s.shrinks {
		a.Pad, a.Heavy, plan.From = 15<<20, true, ".new"
	}
	if s.ownDB {
		a.Outbox = a.Root
	}
	defer os.RemoveAll(a.Root)
	g := &telling{story: s, witness: newWitness(t, a, 1)}
	g.prepare()
	victim := g.live(plan)
	if faults := victim.said("fault"); len(faults) > 0 {
		path = faults[0]
		if m.eio {
			s.wantClearFailure(t, victim, d.dir, path)
		} else if victim.mentioned("closed") {
			t.Fatal("the victim outlived its death")
		}
	} else if !victim.mentioned("closed") || !g.finished() {
		t.Fatalf("with no fault, the story ended in %q", victim.said("error"))
	}
	if m.reopen {
		victim = g.live(syncPlan{At: 1, AfterOpen: true, From: ".db"})
		if victim.mentioned("error") {
			t.Fatalf("after a fault at %s, reopening gave %q", path, victim.said("error"))
		}
	}
	d.cut(cmp.Or(g.other, victim))
	if s.apart && (s.ofReceiver || victim.mentioned("closed")) {
		g.awaitDropped(storyLength)
	}
	if _, err := g.audit(); err != nil {
		t.Fatalf("after a fault at %s: %v", path, err)
	}
	return path
}

func (g *telling) startSender(plan syncPlan) *process {
	r := role{UpTo: storyLength, Syncs: plan, OwnDB: g.ownDB}
	if g.apart || g.shrinks {
		r.Ahead = storyLength
	}
	return g.sender(r)
}

func (g *telling) prepare() {
	if g.ownDB {
		s, err := sender.Open(g.t.Context(), g.senderConfig(0))
		testenv.Must(g.t, err)
		testenv.Must(g.t, s.Close())
	}
	if g.shrinks || g.ofReceiver && g.apart {
		p := g.startSender(syncPlan{})
		testenv.Eventually(g.t, "all is enqueued", func() bool { return g.enqueued(0) == storyLength })
		p.stop()
		p.await("closed")
	}
	if !g.ofReceiver && !g.apart {
		g.other = g.receiver(role{}).await("ready")
	}
}

func (g *telling) finished() bool {
	switch {
	case !g.apart:
		return g.answered(0) == storyLength
	case g.ofReceiver:
		return g.dropFiles() == 0
	}
	return g.enqueued(0) == storyLength
}

// live runs the victim until it dies, fails or is done.
func (g *telling) live(plan syncPlan) (p *process) {
	if g.ofReceiver {
		p = g.receiver(role{Syncs: plan})
		testenv.Eventually(g.t, "the receiver opens", func() bool { return p.ended() || p.mentioned("ready") })
		if !g.apart && !p.ended() {
			// A new sender connects at once, where the old one would be backing off.
			if g.other != nil {
				g.other.kill()
			}
			g.other = g.startSender(syncPlan{})
		}
	} else {
		p = g.startSender(plan)
	}
	testenv.Eventually(g.t, "the story ends", func() bool { return p.ended() || p.mentioned("error") || g.finished() })
	p.stop()
	return p
}

func (s story) wantClearFailure(t *testing.T, p *process, disk, path string) {
	t.Helper()
	const cause = "input/output error"
	if filepath.Ext(path) != ".db" {
		// For background work it is enough to log the failure, or to do the work again.
		heard := func(topic string) bool { return p.mentioned(topic, cause, disk) }
		if !heard("error") && !heard("log") && !heard("status") && !slices.Contains(p.said("sync"), path) {
			t.Errorf("nobody heard of EIO on %s", path)
		}
		return
	}
	if s.ownDB && p.mentioned("error", cause) {
		return // the library cannot keep an app from writing to its own database
	}
	if !p.mentioned("error", cause, path) {
		t.Errorf("after EIO on %s the app was told %q", path, p.said("error"))
	}
	if slices.Contains(p.said("sync"), path) {
		t.Errorf("%s was written again after EIO", path)
	}
}
