//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/localhandoff/handoff/bench/internal/worker"
	"github.com/localhandoff/handoff/wire"
)

// largestSize is the longest byte string whose CBOR fits in a payload.
const largestSize = wire.MaxPayload - 5

// filled is the tally of n operations from worker.Fill that took effect in order.
func filled(n int) (tally worker.Tally) {
	for i := range uint64(n) {
		tally.Add(i+1, i+1)
	}
	return tally
}

func (p *process) peakHeap() float64 { return float64(p.do(worker.Heap).Bytes) / mib }

// leaveBacklog enqueues while there is no receiver, closes the sender, and returns its peak heap.
func (r *run) leaveBacklog(job worker.Job) float64 {
	r.sender = r.startWorker()
	r.sender.peakHeap()
	r.sender.do(worker.Send)
	r.sender.doJob(worker.Fill, job)
	r.sender.do(worker.Close)
	heap := r.sender.peakHeap()
	r.killAll()
	syscall.Sync()
	return heap
}

// A drain is how one backlog went. Heaps are in MiB.
type drain struct {
	took                       time.Duration
	enqueuer, sender, receiver float64
}

func (b *bench) backlog() string {
	const heapLimit = 64
	small, large := b.scaled(250_000), b.scaled(1_000_000)
	t := newTable("IDs", "Route", count(small)+", s", count(large)+", s", "Time for each operation, large to small",
		"Peak heap, MiB: enqueueing", "sender", "receiver", "Target")
	for _, c := range b.orderly() {
		for _, route := range []string{"socket", "drop files"} {
			s, l := b.drain(c, route, small), b.drain(c, route, large)
			growth := l.took.Seconds() / float64(large) / (s.took.Seconds() / float64(small))
			heap := func(size float64) string { return against(figure(size), size < heapLimit) }
			t.row(c.ids, route, figure(s.took.Seconds()), figure(l.took.Seconds()), against(times(growth), growth < 1.5),
				heap(l.enqueuer), heap(l.sender), heap(l.receiver), "about 1×; under 64 MiB")
		}
	}
	return t.String()
}

func (b *bench) drain(c contender, route string, n int) (d drain) {
	r := b.newRun(c)
	defer r.close()
	job := worker.Job{Ops: n, Size: worker.UsualSize}
	d.enqueuer = r.leaveBacklog(job)
	if route == "socket" {
		check(os.RemoveAll(r.Drops()))
		syscall.Sync()
	}
	r.receiver, r.sender = r.startWorker(), r.startWorker()
	r.receiver.peakHeap()
	r.sender.peakHeap()
	stop := b.profile(r, label(route+" "+c.ids, n))
	began := time.Now()
	r.receiver.do(worker.Receive)
	if route != "socket" {
		r.receiver.doJob(worker.Await, job)
		d.took = time.Since(began)
	}
	// After drop files, this collects the answers.
	r.sender.do(worker.Send)
	r.sender.do(worker.Flush)
	d.took = cmp.Or(d.took, time.Since(began))
	progress("%s operations with %s IDs by %s: %.2f s, and %.2f s until the sender had the answers", count(n), c.ids, route, d.took.Seconds(), time.Since(began).Seconds())
	stop()
	d.sender, d.receiver = r.sender.peakHeap(), r.receiver.peakHeap()
	r.verify(filled(n))
	return d
}

// behindLarge measures what the sender writes for small operations while large ones wait.
func (b *bench) behindLarge() string {
	t := newTable("IDs", "Waiting ahead", "KiB written for a small operation", "Target")
	for _, c := range b.orderly() {
		for _, ahead := range []int{0, 1, 4} {
			written := b.writtenBehind(c, ahead)
			t.row(c.ids, fmt.Sprint(ahead, " of 16 MiB"), against(written.String(), slices.Max(written) < 1024), "none is rewritten")
		}
	}
	return t.String()
}

func (b *bench) writtenBehind(c contender, ahead int) (kib series) {
	const smallOps = 20
	r := b.newRun(c)
	defer r.close()
	r.openSender()
	r.sender.doJob(worker.Fill, worker.Job{Ops: ahead, Size: largestSize})
	// Close writes the large ones' drop files, which would otherwise be counted below.
	r.sender.do(worker.Close)
	r.Before = uint64(ahead)
	r.sender.do(worker.Send)
	r.Before = 0
	for range smallOps {
		before := r.sender.written()
		r.sender.doJob(worker.Fill, worker.Job{Ops: 1, Size: worker.UsualSize})
		kib = append(kib, (r.sender.written()-before)/1024)
	}
	r.openReceiver()
	r.sender.do(worker.Flush)
	r.verify(filled(ahead + smallOps))
	return kib
}
