//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/localhandoff/handoff/bench/internal/worker"
)

// shrink drains a backlog of 1 GiB, and then again with the sender killed at each step of the shrinking.
func (b *bench) shrink() string {
	// Below an eighth, there would be too little free space to be worth giving back.
	job := worker.Job{Ops: max(b.scaled(1<<14), 1<<11), Size: 64<<10 - 5}
	t := newTable(fmt.Sprintf("A backlog of %s MiB", count(job.Ops/16)), "Outbox before, MiB", "After, MiB", "Target")
	for _, kill := range []bool{false, true} {
		before, after := b.drainAndShrink(job, kill)
		what := "Drained"
		if kill {
			what = "Drained, with SIGKILL at each of four steps of the shrinking"
		}
		t.row(what, figure(before), against(figure(after), after < before/10), "the space is given back, and no answer is lost")
	}
	return t.String()
}

func (b *bench) drainAndShrink(job worker.Job, kill bool) (before, after float64) {
	r := b.newRun(handoffWith("ordered"))
	defer r.close()
	r.leaveBacklog(job)
	check(os.RemoveAll(r.Drops()))
	before = sizeOf(r.Outbox())
	r.openReceiver()
	if kill {
		// The outbox is copied to a new file, which is synced and renamed. Each
		// sender starts that again, and gets one step further.
		fresh := r.Outbox() + ".new"
		r.killSenderAt("pwrite64", 2, fresh)
		r.killSenderAt(syncCalls, 1, fresh)
		r.killSenderAt("/^rename", 1, fresh)
		r.killSenderAfterRename(fresh)
	}
	r.openSender()
	r.sender.do(worker.Flush)
	r.shrinksBelow(before / 10)
	// Any copy that was left behind counts too.
	for _, path := range must(filepath.Glob(r.Outbox() + "*")) {
		after += sizeOf(path)
	}
	r.sender.doJob(worker.Verify, job)
	r.verify(filled(job.Ops))
	return before, after
}

// killSenderAt runs a sender until it is about to make one of the system calls on path for the nth time.
func (r *run) killSenderAt(calls string, nth int, path string) {
	r.strace = []string{"-P", path, "-e", "trace=" + calls, "-e", fmt.Sprintf("inject=%s:signal=SIGKILL:when=%d", calls, nth)}
	p := r.startWorker()
	r.strace = nil
	_, _ = p.try(worker.Request{Do: worker.Send}) // it may not live to answer
	late := time.AfterFunc(time.Minute, func() { _ = p.cmd.Process.Signal(syscall.SIGTERM) })
	defer late.Stop()
	_ = p.cmd.Wait()
	status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	require(status.Signal() == syscall.SIGKILL, "the sender never reached %s on %s: %v", calls, path, p.cmd.ProcessState)
	progress("killed at %s on %s; the outbox has %s MiB", calls, filepath.Base(path), figure(sizeOf(r.Outbox())))
}

// killSenderAfterRename holds a sender in the call that renames path, once that has taken effect.
func (r *run) killSenderAfterRename(path string) {
	before := sizeOf(r.Outbox())
	r.strace = []string{"-P", path, "-e", "trace=/^rename", "-e", "inject=/^rename:delay_exit=2000000"}
	p := r.startWorker()
	r.strace = nil
	check(p.in.Encode(worker.Request{Do: worker.Send, Setup: r.Setup}))
	require(r.shrinksBelow(before), "the sender never renamed %s", path)
	p.kill()
	progress("killed after the rename; the outbox has %s MiB", figure(sizeOf(r.Outbox())))
}

// shrinksBelow waits a while for the outbox to be smaller than size, in MiB.
func (r *run) shrinksBelow(size float64) bool {
	for limit := time.Now().Add(20 * time.Second); time.Now().Before(limit); time.Sleep(10 * time.Millisecond) {
		if sizeOf(r.Outbox()) < size {
			return true
		}
	}
	return false
}
