//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/localhandoff/handoff/bench/internal/worker"
)

func (b *bench) rejections() string {
	got := results{}
	name := func(c contender, callers, every int) string {
		return label(fmt.Sprint("reject", every, " ", c.ids), callers)
	}
	for round := range b.rounds {
		for _, c := range b.orderly() {
			for _, callers := range b.callers {
				for _, every := range inTurn([]int{0, 10}, round) {
					job := b.job(callers)
					job.RejectEvery = every
					b.timeFresh(c, "", job, got, name(c, callers, every))
				}
			}
		}
	}
	t := newTable("IDs", "Callers", "None rejected, operations/s", "10% rejected", "Ratio", "Target")
	for _, c := range b.orderly() {
		for _, callers := range b.callers {
			none, some := got[name(c, callers, 0)].rate, got[name(c, callers, 10)].rate
			ratio := some.median() / none.median()
			t.row(c.ids, count(callers), none, some, against(percent(ratio), ratio >= 0.8), "80% or more")
		}
	}
	return t.String()
}

func (b *bench) idle() string {
	r := b.newRun(handoffWith("default"))
	defer r.close()
	r.open()
	t := newTable("Connected and idle", "Resident, MiB", "Not backed by a file, MiB", "Thread wake-ups/s: sender", "receiver", "Target")
	watch := func(when string, limit float64, target string) {
		time.Sleep(5 * time.Second) // it is not idle until it has given its memory back
		length := max(time.Duration(b.scale*float64(130*time.Second)), 2*time.Second)
		sender, receiver := r.sender.switches(), r.receiver.switches()
		time.Sleep(length)
		sender, receiver = (r.sender.switches()-sender)/length.Seconds(), (r.receiver.switches()-receiver)/length.Seconds()
		resident := r.memory("VmRSS")
		t.row(when, against(figure(resident), resident < limit), figure(r.memory("RssAnon")),
			figure(sender), against(figure(receiver), sender+receiver <= 1), target)
	}
	watch(fmt.Sprint("After ", warmUpOps, " operations"), 20, "under 20 MiB; 1 wake-up/s in all")
	burst := worker.Job{Callers: 64, Ops: b.scaled(50_000), Size: worker.UsualSize}
	r.sender.doJob(worker.Load, burst)
	watch("After "+count(burst.Ops)+" more", math.Inf(1), "1 wake-up/s in all")
	r.finish()
	return t.String()
}

// A callCase is one way to use the library, and the number of commits that it cannot do without.
type callCase struct {
	name, title, api     string
	size, batch, commits int
}

var callCases = []callCase{
	{"256B", "`Enqueue`, 256 B", "Enqueue", worker.UsualSize, 1, 2},
	{"16B", "`Enqueue`, 16 B", "Enqueue", 16, 1, 2},
	{"64KiB", "`Enqueue`, 64 KiB", "Enqueue", 64 << 10, 1, 2},
	{"16MiB", "`Enqueue`, 16 MiB", "Enqueue", largestSize, 1, 2},
	{"EnqueueAll", "`EnqueueAll`, 1,000 of 256 B", "EnqueueAll", worker.UsualSize, 1000, 2},
	{"EnqueueTx", "`EnqueueTx`, until `OnResult` has committed", "EnqueueTx", worker.UsualSize, 1, 3},
	{"HandleBolt", "`HandleBolt`", "HandleBolt", worker.UsualSize, 1, 2},
	{"HandleExternal", "`HandleExternal`", "HandleExternal", worker.UsualSize, 1, 3},
}

// calls times one caller's round trip against bare commits of the same bytes.
func (b *bench) calls() string {
	cases := slices.DeleteFunc(slices.Clone(callCases), func(c callCase) bool { return !slices.Contains(b.cases, c.name) })
	ours, got := handoffWith("default"), results{}
	for round := range b.rounds {
		for _, k := range cases {
			job := worker.Job{Callers: 1, Length: b.length, Size: k.size, Batch: k.batch}
			for _, c := range inTurn([]contender{ours, floor}, round) {
				b.timeFresh(c, k.api, job, got, c.name+" "+k.name)
			}
		}
	}
	t := newTable("One caller", "Commits needed", "Bare commits, p50 ms", "Handoff, p50 ms", "Ratio")
	for _, k := range cases {
		bare, full := got[floor.name+" "+k.name].p50, got[ours.name+" "+k.name].p50
		t.row(k.title, k.commits, bare, full, times(full.median()/bare.median()))
	}
	return t.String()
}
