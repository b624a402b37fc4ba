//go:build faults && linux

package reliability

import (
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

const diskFull = "the disk is full"

// R9: a full disk delays work and does nothing else. The audit takes no answer
// but the handler's own, so it also shows that none became "failed".
func TestFullDisk(t *testing.T) {
	t.Parallel()
	disks := map[string]func(*testing.T, int) *disk{"tmpfs": newTmpfs, "ext4": newExt4}
	cases := map[string]func(*testing.T){}
	for name, newDisk := range disks {
		for _, l := range layouts {
			cases[name+"/"+l.name] = func(t *testing.T) { fillUnderWork(t, newDisk(t, 64), l) }
		}
		cases[name+"/drop folder"] = func(t *testing.T) { fillDropFolder(t, newDisk(t, 64)) }
		cases[name+"/creation"] = func(t *testing.T) { fillBeforeCreation(t, newDisk(t, 64)) }
	}
	together(t, cases)
}

func fillUnderWork(t *testing.T, d *disk, l layout) {
	const before, total = 20, 1500
	a := l.on(t, d)
	a.Period = 200
	w := newWitness(t, a, 2)
	children := []*process{w.receiver(role{}).await("ready")}
	for i := range w.senders {
		children = append(children, w.sender(role{Index: i, UpTo: before, Batch: 50, Ahead: total}))
		w.awaitAnswer(i, before)
	}
	free := d.fill()
	for i, s := range children[1:] {
		s.command("upto", total)
		if l.senders {
			s.await("full", diskFull, w.outboxPath(i))
		} else {
			s.await("retry", diskFull)
			testenv.Eventually(t, "all is enqueued", func() bool { return w.enqueued(i) == total })
		}
	}
	wantCalm(t, children...)
	free()
	for i := range w.senders {
		w.awaitAnswer(i, total)
	}
	w.finish(2*total, children...)
}

// D1: the work stays in the outbox, Close says so, and a sender that stays open drops it later.
func fillDropFolder(t *testing.T, d *disk) {
	w := newWitness(t, app{Root: d.dir, Outbox: shortTempDir(t), Period: 20}, 1)
	free := d.fill()
	s := w.sender(role{UpTo: 5, Ahead: 5}).await("log", "drop folder", "no space left")
	s.stop()
	s.await("error", "stays in the outbox", "no space left")
	s = w.sender(role{UpTo: 5, Ahead: 5}).await("log", "drop folder")
	wantCalm(t, s)
	free()
	testenv.Eventually(t, "a file is dropped", func() bool { return w.dropFiles() > 0 })
	w.finish(5, s)
}

func fillBeforeCreation(t *testing.T, d *disk) {
	w := newWitness(t, app{Root: shortTempDir(t), Inbox: d.dir, Outbox: d.dir, Period: 20}, 1)
	free := d.fill()
	for _, p := range []*process{w.receiver(role{}), w.sender(role{})} {
		p.await("error", d.dir).stop()
		if !p.mentioned("error", diskFull) && !p.mentioned("error", "no space left") {
			t.Errorf("Open gave %q", p.said("error"))
		}
	}
	free()
	r, s := w.receiver(role{}), w.sender(role{UpTo: 5})
	w.awaitAnswer(0, 5)
	w.finish(5, r, s)
}
