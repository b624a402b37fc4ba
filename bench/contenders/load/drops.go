//go:build linux

package main

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/localhandoff/handoff/bench/internal/worker"
	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

var (
	put     = handoff.NewKind[[]byte, struct{}]("put")
	payload = make([]byte, 1024)
)

// A folder is the root in which a job runs. Each job returns the CPU time of the part that it measures.
type folder string

func dropJob(r worker.Request) worker.Reply {
	f := folder(r.Dir)
	job := map[string]func(n int) time.Duration{
		"leave": f.leave, "cancel": f.cancel, "launches": f.launches, "waiting": f.waiting,
		"files": f.files, "outboxes": f.outboxes, "gap": f.gap, "put-off": f.putOff,
	}[r.API]
	return worker.Reply{Took: job(r.Ops)}
}

func cpuOf(fn func()) time.Duration {
	var before, after syscall.Rusage
	worker.Check(syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	fn()
	worker.Check(syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	return time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
}

// The sender's jobs.

func (f folder) openSender(name string) *sender.Sender {
	return worker.Must(sender.Open(ctx, sender.Config{Name: name, To: worker.ReceiverName, Dir: string(f)}))
}

// launch is one run of a sender, which enqueues in commits of up to a thousand.
func (f folder) launch(n int) (ops []*sender.Op[struct{}]) {
	s := f.openSender(worker.SenderName)
	for payloads := range slices.Chunk(slices.Repeat([][]byte{payload}, n), 1000) {
		ops = append(ops, worker.Must(sender.EnqueueAll(ctx, s, put, payloads))...)
	}
	worker.Check(s.Close())
	return ops
}

func (f folder) leave(n int) time.Duration {
	defer f.wantEffects(n)
	return cpuOf(func() { f.launch(n) })
}

func (f folder) cancel(n int) time.Duration {
	ops := f.launch(n)
	s := f.openSender(worker.SenderName)
	defer f.wantEffects(0)
	return cpuOf(func() {
		for _, op := range ops {
			worker.Check(s.Cancel(ctx, op.ID()))
		}
		worker.Check(s.Close())
	})
}

func (f folder) launches(n int) time.Duration {
	defer f.wantEffects(n)
	return cpuOf(func() {
		for range n {
			f.launch(1)
		}
	})
}

func (f folder) waiting(n int) time.Duration {
	for i := range n {
		worker.Must(sender.Enqueue(ctx, f.openSender(fmt.Sprint("sender", i)), put, payload))
	}
	time.Sleep(5 * time.Second) // until they try no faster than they will for good
	return cpuOf(func() { time.Sleep(10 * time.Second) })
}

// The receiver's jobs.

// An app is a receiver that counts its handler's calls, and the lines of its log.
type app struct {
	*receiver.Receiver
	calls, lines atomic.Int64
}

func (a *app) Write(line []byte) (int, error) {
	a.lines.Add(1)
	return len(line), nil
}

// serve has the handler put off its calls from that number on.
func (f folder) serve(putOffFrom int) *app {
	a := new(app)
	a.Receiver = worker.Must(receiver.Open(ctx, receiver.Config{Name: worker.ReceiverName, Dir: string(f), Logger: slog.New(slog.NewTextHandler(a, nil))}))
	receiver.Handle(a.Receiver, put, func(*receiver.Tx, []byte) (none struct{}, err error) {
		if a.calls.Add(1) >= int64(putOffFrom) {
			err = handoff.Retry(time.Millisecond, nil)
		}
		return none, err
	})
	go func() { worker.Check(a.Serve(ctx)) }()
	return a
}

const never = 1 << 30

// await looks seldom, since its own CPU time is counted too.
func await(counter *atomic.Int64, n int) {
	for counter.Load() < int64(n) {
		time.Sleep(50 * time.Millisecond)
	}
}

// wantEffects runs the drop folder to its end.
func (f folder) wantEffects(n int) {
	a := f.serve(never)
	await(&a.calls, n)
	worker.Until(func() bool { return len(worker.Must(endpointIn(string(f)).Drops())) == 0 })
	worker.Check(a.Close())
	worker.Require(a.calls.Load() == int64(n), "%d operations ran, and %d should have", a.calls.Load(), n)
}

// publish leaves a file with the outbox's operations from one stamp to another.
func (f folder) publish(outbox, first, last int) {
	hello, encoded := helloOf(outbox), worker.Must(wire.Marshal(payload, wire.MaxPayload))
	var data bytes.Buffer
	worker.Check(wire.Write(&data, hello))
	for stamp := first; stamp <= last; stamp++ {
		worker.Check(wire.Write(&data, opAt(uint64(stamp), put.Name(), encoded)))
	}
	worker.Must(endpointIn(string(f)).PublishDrop([16]byte(hello.Outbox), uint64(first), data.Bytes()))
}

func (f folder) files(n int) time.Duration {
	for i := range n {
		f.publish(0, i+1, i+1)
	}
	return cpuOf(func() { f.wantEffects(n) })
}

func (f folder) outboxes(n int) time.Duration {
	for i := range n {
		f.publish(i, 1, 1)
	}
	return cpuOf(func() { f.wantEffects(n) })
}

func (f folder) gap(n int) time.Duration {
	for i := range n {
		f.publish(0, i+2, i+2)
	}
	return cpuOf(func() { await(&f.serve(never).lines, n) })
}

func (f folder) putOff(n int) time.Duration {
	const tries = 300
	f.publish(0, 1, n)
	a := f.serve(n / 2)
	await(&a.calls, n/2)
	return cpuOf(func() { await(&a.calls, int(a.calls.Load())+tries) })
}
