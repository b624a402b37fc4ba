//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/localhandoff/handoff/bench/internal/worker"
)

const (
	syncCalls      = "fsync,fdatasync"
	syncsPerCommit = 2 // bbolt syncs the data, and then the meta page
)

var (
	traceSyncs = []string{"--seccomp-bpf", "-e", "trace=" + syncCalls}
	syncBegins = regexp.MustCompile(`sync\(`)
)

// syncs counts the syncs so far of a process that was started with traceSyncs.
func (p *process) syncs() int {
	return len(syncBegins.FindAllIndex(must(os.ReadFile(p.trace)), -1))
}

// orderly returns Handoff with each chosen kind of ID that the targets apply to.
func (b *bench) orderly() (chosen []contender) {
	for _, ids := range b.ids {
		if ids != "random" {
			chosen = append(chosen, handoffWith(ids))
		}
	}
	return chosen
}

// commitsWaited makes every sync so slow that a call's time tells how many it waited for.
func (b *bench) commitsWaited() string {
	t := newTable("One caller", "Commits waited for", "Syncs made for each operation", "Target")
	for _, c := range append(b.orderly(), floor) {
		waited, made := b.withSlowSyncs(c)
		t.row(c.title, against(fmt.Sprintf("%.1f", waited), waited < 2.5), fmt.Sprintf("%.1f", made), "2 commits")
	}
	return t.String()
}

func (b *bench) withSlowSyncs(c contender) (waited, made float64) {
	const delay, calls = 20 * time.Millisecond, 20
	r := b.newRun(c)
	defer r.close()
	r.strace = slices.Concat(traceSyncs, []string{"-e", fmt.Sprintf("inject=%s:delay_exit=%d", syncCalls, delay.Microseconds())})
	r.open()
	all := func() (n int) {
		for _, p := range r.processes {
			n += p.syncs()
		}
		return n
	}
	before := all()
	p50 := r.sender.doJob(worker.Load, worker.Job{Callers: 1, Ops: calls, Size: worker.UsualSize}).P50
	made = float64(all()-before) / calls
	r.strace = nil
	r.finish()
	return float64(p50) / float64(syncsPerCommit*delay), made
}

// replay counts the syncs that are made when operations come a second time.
func (b *bench) replay() string {
	const settleTime = 300 * time.Millisecond // for a commit that is put off
	r := b.newRun(handoffWith("ordered"))
	defer r.close()
	job := worker.Job{Ops: b.scaled(10_000), Size: worker.UsualSize}
	r.leaveBacklog(job)
	check(os.RemoveAll(r.Drops()))
	unanswered := filepath.Join(r.Dir, "unanswered")
	copyFile(r.Outbox(), unanswered)

	r.strace = traceSyncs
	r.openReceiver()
	first := r.receiver.syncs()
	r.openSender()
	r.sender.do(worker.Flush)
	r.sender.do(worker.Close)
	r.sender.kill()
	require(r.receiver.syncs() > first, "strace saw no sync for new operations")

	t := newTable(count(job.Ops)+" operations come again", "Receiver's syncs", "Target")
	measure := func(what string, replays bool, again func()) {
		time.Sleep(settleTime)
		before := r.receiver.syncs()
		again()
		r.sender.do(worker.Flush)
		time.Sleep(settleTime)
		syncs := r.receiver.syncs() - before
		replayed := r.sender.doJob(worker.Verify, job).Ops
		require(replayed == job.Ops, "only %d of %d answers were replays", replayed, job.Ops)
		if replays {
			t.row(what, against(count(syncs), syncs == 0), 0)
		} else {
			t.row(what, count(syncs), "none: the receiver must note that this outbox may ask again")
		}
	}
	measure("Sent again by an outbox that lost the answers", true, func() {
		copyFile(unanswered, r.Outbox())
		r.openSender()
	})
	r.sender.kill()
	measure("Enqueued under the same IDs in a new outbox", false, func() {
		check(os.Remove(r.Outbox()))
		r.openSender()
		r.sender.doJob(worker.Fill, job)
	})
	r.sender.kill()
	r.openSender()
	time.Sleep(settleTime)
	before := r.sender.syncs() + r.receiver.syncs()
	r.sender.doJob(worker.Fill, job)
	r.sender.do(worker.Flush)
	time.Sleep(settleTime)
	syncs := r.sender.syncs() + r.receiver.syncs() - before
	t.row("Enqueued under the same IDs in the same outbox (the sender's syncs too)", against(count(syncs), syncs == 0), 0)
	r.strace = nil
	r.verify(filled(job.Ops))
	return t.String()
}
