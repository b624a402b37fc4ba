//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/localhandoff/handoff/bench/internal/worker"
)

// crowd times one sender's calls while others keep the receiver busy.
func (b *bench) crowd() string {
	t := newTable("The others' handler", "Busy senders", "Quiet sender: p50, ms", "p99, ms", "Others' operations/s", "The least served, of the mean")
	for _, handler := range []struct {
		title string
		sleep time.Duration
	}{{"Returns at once", 0}, {"Takes 2 ms", 2 * time.Millisecond}} {
		for _, senders := range []int{1, 30, 300} {
			got := results{}
			var rate, least series
			for range b.rounds {
				busy := b.timeInCrowd(worker.Job{Callers: senders, Length: handler.sleep}, got)
				rate = append(rate, float64(busy.Ops)/busy.Took.Seconds())
				least = append(least, float64(busy.Least*senders)/float64(busy.Ops))
			}
			t.row(handler.title, senders, got[quiet].p50, got[quiet].p99, figure(rate.median()), percent(least.median()))
		}
	}
	return t.String()
}

const quiet = "quiet sender"

// timeInCrowd returns what the busy senders got done meanwhile.
func (b *bench) timeInCrowd(busy worker.Job, into results) worker.Reply {
	r := b.newRun(handoffWith("default"))
	defer r.close()
	r.open()
	others := r.start(b.program("load"))
	others.doJob(worker.StartCrowd, busy)
	reply := r.sender.doJob(worker.Load, b.job(1))
	progress("beside %d: %d calls, p50 %s ms, p99 %s ms", busy.Callers, reply.Ops, figure(ms(reply.P50)), figure(ms(reply.P99)))
	into.add(quiet, reply)
	done := others.do(worker.CountCrowd)
	r.finish()
	return done
}

// A dropJob is work on the drop folder. contenders/load has the code of each.
type dropJob struct {
	name, title string
	n           int
	growth      float64 // that is right for ten times n
}

var dropJobs = []dropJob{
	{"leave", "Enqueueing N operations, and leaving them", 20_000, 10},
	{"cancel", "Cancelling each of N dropped operations", 200, 10},
	{"launches", "N runs of a sender that leaves one operation", 200, 10},
	{"waiting", "N senders wait 10 s for a closed receiver", 50, 10},
	{"files", "Running N files of one outbox", 200, 10},
	{"outboxes", "Running one file from each of N outboxes", 200, 10},
	{"gap", "Setting aside N files whose first is missing", 200, 10},
	{"put-off", "300 tries of an operation in the middle of a file of N", 300, 1},
}

func (b *bench) drops() string {
	t := newTable("Job", "N", "CPU at N, ms", "At 10 N, ms", "Ratio", "Target")
	for _, job := range dropJobs {
		n := b.scaled(job.n)
		var small, large series
		for range b.rounds {
			small = append(small, b.dropCPU(job.name, n))
			large = append(large, b.dropCPU(job.name, 10*n))
		}
		ratio := large.median() / small.median()
		t.row(job.title, count(n), small, large, against(times(ratio), ratio < 1.5*job.growth), fmt.Sprint("about ", job.growth, "×"))
	}
	return t.String()
}

func (b *bench) dropCPU(job string, n int) float64 {
	r := b.newRun(handoffWith("default"))
	defer r.close()
	r.API = job
	cpu := ms(r.start(b.program("load")).doJob(worker.DropJob, worker.Job{Ops: n}).Took)
	progress("%s of %d: %s ms of CPU", job, n, figure(cpu))
	return cpu
}
