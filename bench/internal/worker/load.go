package worker

import (
	"slices"
	"sync"
	"time"
)

// A Sender is a contender's sending side.
type Sender struct {
	// Call does the whole job for one payload, which it must not keep. It returns
	// the effect's sequence number, or 0 for a rejection. A nil id asks for a new one.
	Call func(id, payload []byte) uint64
	// CallAll is Call for a job with a Batch.
	CallAll func(payloads [][]byte, results []uint64)
	// Pending counts the operations that are not yet marked done.
	Pending func() int
}

// Sending returns the commands Send, Load and Settle for a contender.
func Sending(open func(Setup) Sender) Commands {
	var l loader
	return Commands{
		Send: func(r Request) Reply {
			began := time.Now()
			l = loader{Sender: open(r.Setup)}
			return Reply{Took: time.Since(began)}
		},
		Load:   func(r Request) Reply { return l.load(r.Job) },
		Settle: func(Request) Reply { return l.settle() },
	}
}

type loader struct {
	Sender
	callers uint64 // so far; each has a range of tags of its own
	tally   Tally
}

// A caller shares nothing with the others while it runs.
type caller struct {
	tag   uint64
	times []time.Duration
	tally Tally
}

func (l *loader) newCaller() caller {
	l.callers++
	// The second term spreads the callers' rejections over time.
	return caller{tag: l.callers*(1000<<30) + l.callers}
}

func (l *loader) load(job Job) Reply {
	callers := make([]caller, job.Callers)
	start := make(chan struct{})
	var began time.Time
	var running sync.WaitGroup
	for i := range callers {
		c, payloads := l.newCaller(), Payloads(max(job.Batch, 1), job.Size)
		running.Go(func() {
			<-start
			c.run(l.Sender, job, payloads, began, (job.Ops+i)/job.Callers)
			callers[i] = c
		})
	}
	began = time.Now()
	close(start)
	running.Wait()
	took := time.Since(began)

	var times []time.Duration
	for _, c := range callers {
		times = append(times, c.times...)
		l.tally.Count += c.tally.Count
		l.tally.Sum += c.tally.Sum
	}
	slices.Sort(times)
	n := len(times)
	return Reply{Ops: n * max(job.Batch, 1), Took: took, P50: times[n/2], P99: times[n*99/100]}
}

func (c *caller) run(s Sender, job Job, payloads [][]byte, began time.Time, calls int) {
	results := make([]uint64, len(payloads))
	for now := time.Since(began); now < job.Length || len(c.times) < calls; {
		for _, p := range payloads {
			c.tag++
			Tag(p, c.tag, job.RejectEvery > 0 && c.tag%uint64(job.RejectEvery) == 0)
		}
		if job.Batch > 1 {
			s.CallAll(payloads, results)
		} else {
			results[0] = s.Call(nil, payloads[0])
		}
		for i, p := range payloads {
			Require(Unwanted(p) == (results[i] == 0), "the wrong operation was rejected or accepted")
			if results[i] != 0 {
				c.tally.Add(results[i], Number(p))
			}
		}
		before := now
		now = time.Since(began)
		c.times = append(c.times, now-before)
	}
}

func (l *loader) settle() Reply {
	id, payload, tag := NewID(), Payloads(1, UsualSize)[0], l.newCaller().tag
	Tag(payload, tag, false)
	first := l.Call(id, payload)
	Require(l.Call(id, payload) == first, "a repeated ID got another result")
	l.tally.Add(first, tag)
	Until(func() bool { return l.Pending() == 0 })
	return Reply{Tally: l.tally}
}
