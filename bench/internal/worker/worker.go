// Package worker is the part that every contender's program shares: it takes
// the driver's requests, makes the load, and keeps the tally that is checked.
package worker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"sync/atomic"
	"time"
)

// A Command names what a request asks for.
type Command string

// The commands that every contender has.
const (
	Receive Command = "receive" // open the receiving side, and serve
	Send    Command = "send"    // open the sending side
	Load    Command = "load"    // run callers in a closed loop
	Settle  Command = "settle"  // check the results, and that nothing is pending
	Count   Command = "count"   // tally a stopped receiver's store
	Profile Command = "profile" // start a CPU profile at Path, or end it if Path is empty
	Heap    Command = "heap"    // start to watch the heap, and give its peak so far
)

// The commands that only Handoff has.
const (
	Fill    Command = "fill"    // enqueue Ops numbered payloads, and wait for no result
	Flush   Command = "flush"   // wait until the outbox is empty
	Verify  Command = "verify"  // check the stored answers to Ops filled operations
	Await   Command = "await"   // wait until the receiver holds Ops effects
	NextDay Command = "nextday" // move Config.Now on by a day
	Close   Command = "close"
)

// The commands of the program that puts load on Handoff.
const (
	StartCrowd Command = "startcrowd" // connect Callers busy senders, whose handler takes Length
	CountCrowd Command = "countcrowd" // give the operations that they have done since
	DropJob    Command = "dropjob"    // do the job that API names, of size Ops, and give its CPU time
)

// ChoreKind is what busy senders send, with a [Chore]. Its effects are not tallied.
const ChoreKind = "chore"

// A Chore asks its handler to sleep, and to store the padding.
type Chore struct {
	Sleep time.Duration
	Pad   []byte
}

// A Setup is what both sides of a run are opened with. Peers use only Dir and Before.
type Setup struct {
	Dir       string
	Before    uint64 // how many operations an earlier sender enqueued
	IDs       string // default, ordered or random
	API       string // the call or handler under test, if not Enqueue and Handle
	MoveClock bool   // Config.Now obeys NextDay, and the retention is a day
}

// A Job describes a load.
type Job struct {
	Callers     int
	Length      time.Duration // if 0, the job ends after Ops calls
	Ops         int
	Size        int // of each payload, at least MinSize
	Batch       int // payloads in each call, if more than one
	RejectEvery int
}

// A Request is one line from the driver.
type Request struct {
	Do Command
	Setup
	Job
	Path string
}

// A Reply answers a request, with those fields that apply to it.
type Reply struct {
	Ops      int
	Least    int // of those, by any one sender
	Took     time.Duration
	P50, P99 time.Duration
	Tally    Tally
	Bytes    uint64
}

// Commands gives the function for each command.
type Commands map[Command]func(Request) Reply

// Serve answers requests until the driver goes away.
func Serve(commands Commands) {
	runtime.MemProfileRate = 0 // as in a program that does not link the profiler
	commands[Profile], commands[Heap] = profile, peakHeap
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var request Request
		err := in.Decode(&request)
		if errors.Is(err, io.EOF) {
			return
		}
		Check(err)
		do := commands[request.Do]
		Require(do != nil, "no command %q", request.Do)
		Check(out.Encode(do(request)))
	}
}

func profile(r Request) Reply {
	if r.Path == "" {
		pprof.StopCPUProfile()
	} else {
		Check(pprof.StartCPUProfile(Must(os.Create(r.Path))))
	}
	return Reply{}
}

var peak atomic.Uint64

// peakHeap counts the spans in use, with their garbage, as MemStats.HeapInuse does.
func peakHeap(Request) Reply {
	if peak.CompareAndSwap(0, 1) {
		go func() {
			parts := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/unused:bytes"}}
			for range time.Tick(2 * time.Millisecond) {
				metrics.Read(parts)
				peak.Store(max(peak.Load(), parts[0].Value.Uint64()+parts[1].Value.Uint64()))
			}
		}()
	}
	return Reply{Bytes: peak.Load()}
}

// Require ends the process unless ok. No figure is worth having after a failure.
func Require(ok bool, format string, args ...any) {
	if !ok {
		fmt.Fprintf(os.Stderr, "%s: %s\n", os.Args[0], fmt.Sprintf(format, args...))
		os.Exit(1)
	}
}

// Check ends the process if there is an error.
func Check(err error) {
	if err != nil {
		Require(false, "%v", err)
	}
}

// Must returns v, unless it ends the process because of err.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Until polls done. The driver limits how long that can take.
func Until(done func() bool) {
	for !done() {
		time.Sleep(5 * time.Millisecond)
	}
}
