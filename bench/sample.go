//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/localhandoff/handoff/bench/internal/worker"
)

// A series is one figure, from each round.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// String gives the median and the range.
func (s series) String() string {
	if len(s) == 1 {
		return figure(s[0])
	}
	return fmt.Sprintf("%s (%s–%s)", figure(s.median()), figure(slices.Min(s)), figure(slices.Max(s)))
}

// samples are the figures of one kind of timed run. Times are in milliseconds.
type samples struct{ rate, p50, p99 series }

// results holds samples by label.
type results map[string]*samples

// add takes in the reply to a timed run, and returns its rate.
func (r results) add(label string, reply worker.Reply) (rate float64) {
	if r[label] == nil {
		r[label] = &samples{}
	}
	s := r[label]
	rate = float64(reply.Ops) / reply.Took.Seconds()
	s.rate = append(s.rate, rate)
	s.p50 = append(s.p50, ms(reply.P50))
	s.p99 = append(s.p99, ms(reply.P99))
	return rate
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

func (b *bench) job(callers int) worker.Job {
	return worker.Job{Callers: callers, Length: b.length, Size: worker.UsualSize}
}

// time runs a job on an open run, adds its figures to into, and returns how many operations it did.
func (b *bench) time(r *run, job worker.Job, into results, label string) int {
	stop := b.profile(r, label)
	costs := r.watchCosts()
	reply := r.sender.doJob(worker.Load, job)
	cost := costs(float64(reply.Ops))
	stop()
	rate := into.add(label, reply)
	progress("%-28s %8s/s  p50 %s ms  p99 %s ms  %s", label, figure(rate), figure(ms(reply.P50)), figure(ms(reply.P99)), cost)
	return reply.Ops
}

// timeFresh is time for a run of its own, on empty stores.
func (b *bench) timeFresh(c contender, api string, job worker.Job, into results, label string) {
	r := b.newRun(c)
	defer r.close()
	r.API = api
	r.open()
	b.time(r, job, into, label)
	r.finish()
}

// watchCosts returns a function that says where the time has gone since.
func (r *run) watchCosts() func(ops float64) string {
	began, cpu := time.Now(), make([]time.Duration, len(r.processes))
	for i, p := range r.processes {
		cpu[i] = p.cpu()
	}
	var outbox, inbox uint64
	ownFiles := r.contender.program == "handoff" && r.API != "EnqueueTx"
	if ownFiles {
		outbox, inbox = commits(r.Outbox()), commits(r.Inbox())
	}
	return func(ops float64) string {
		text, total := "CPU µs/op:", time.Duration(0)
		for i, p := range slices.Backward(r.processes) {
			used := p.cpu() - cpu[i]
			total += used
			text += fmt.Sprintf(" %s %.1f", [...]string{"sender", "receiver", "server"}[len(cpu)-1-i], ms(used)*1000/ops)
		}
		text += fmt.Sprintf("  cores %.2f", total.Seconds()/time.Since(began).Seconds())
		// A file that was shrunk counts from the start again.
		if ownFiles && commits(r.Outbox()) > outbox {
			text += fmt.Sprintf("  ops/commit: sender %.1f receiver %.1f", ops/float64(commits(r.Outbox())-outbox), ops/float64(commits(r.Inbox())-inbox))
		}
		return text
	}
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// inTurn starts each round one item further on, so that none always follows the same other.
func inTurn[T any](items []T, round int) []T {
	first := round % max(len(items), 1)
	return slices.Concat(items[first:], items[:first])
}
