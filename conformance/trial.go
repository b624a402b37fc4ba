package conformance

import (
	"context"
	"fmt"
	"hash/crc64"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/localhandoff/handoff/internal/endpoint"
)

const (
	senderName   = "suite.sender"
	receiverName = "suite.receiver"

	day  = 24 * time.Hour
	year = 365 * day

	// lull is how long a case watches for something that must not happen. A slow
	// machine can make such a check miss a fault, but never invent one.
	lull = 300 * time.Millisecond
	// tick is the pause between two looks at something that is awaited.
	tick = 10 * time.Millisecond

	traceLines = 60
)

// A trial is one run of one case. Only the case's own goroutine may use it.
//
// Each check takes the numbers of the rules behind it, as one text with spaces.
// The text is empty where the adapter or the machine would be at fault.
type trial struct {
	ctx    context.Context
	config *Config
	needs  string
	random *rand.Rand
	began  time.Time

	dir, root, data string
	endpoint        *endpoint.Endpoint
	offset          time.Duration // of the implementation's clock

	adapter *process
	claims  []string // its profile and features
	stderr  tail
	stage   stage // when the suite plays the receiver

	checked  map[string]bool
	trace    []string
	cleanups []func()
}

// An ending is the panic with which a check ends its case.
type ending struct {
	verdict        Verdict
	rules, message string
}

func try(ctx context.Context, config *Config, c Case) Result {
	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()
	// The name goes into the seed, so that a case repeats whatever the filter.
	source := rand.NewPCG(config.Seed, crc64.Checksum([]byte(c.Name), crc64.MakeTable(crc64.ISO)))
	t := &trial{ctx: ctx, config: config, needs: c.Needs, random: rand.New(source), began: time.Now(), checked: map[string]bool{}}
	end := t.play(c.run)
	cancel()
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
	result := Result{
		Case: c.Name, Verdict: end.verdict, Seconds: time.Since(t.began).Round(time.Millisecond).Seconds(),
		Checked: slices.Sorted(maps.Keys(t.checked)), Broken: strings.Fields(end.rules), Message: end.message,
	}
	if end.verdict == Fail {
		result.Trace, result.Stderr = t.trace, t.stderr.String()
	}
	switch known := slices.Contains(config.KnownFailures, c.Name); {
	case known && end.verdict == Fail:
		result.Verdict = KnownFailure
	case known && end.verdict == Pass:
		result.Verdict, result.Message = UnexpectedPass, "take it off the list of known failures"
	}
	return result
}

func (t *trial) play(run func(*trial)) (end ending) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case ending:
			end = cause
		default:
			panic(cause)
		}
	}()
	dir, err := os.MkdirTemp("", "hc")
	t.ok(err)
	t.cleanup(func() { _ = os.RemoveAll(dir) })
	t.dir = dir
	t.data = t.folder("data")
	t.useRoot("root")
	run(t)
	t.alive("")
	return ending{verdict: Pass}
}

func (t *trial) cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *trial) folder(name string) string {
	path := filepath.Join(t.dir, name)
	t.ok(os.MkdirAll(path, 0o700))
	return path
}

func (t *trial) useRoot(name string) {
	t.root = t.folder(name)
	t.endpoint = must(endpoint.New(t.root, receiverName))
}

func (t *trial) log(format string, args ...any) {
	line := fmt.Sprintf("%6.3f ", time.Since(t.began).Seconds()) + fmt.Sprintf(format, args...)
	t.trace = append(t.trace[max(0, len(t.trace)+1-traceLines):], line)
}

func (t *trial) cite(rules string) {
	for rule := range strings.FieldsSeq(rules) {
		t.checked[rule] = true
	}
}

func (t *trial) fail(rules, format string, args ...any) {
	panic(ending{Fail, rules, fmt.Sprintf(format, args...)})
}

func (t *trial) skip(why string) { panic(ending{verdict: Skip, message: why}) }

func (t *trial) check(rules string, holds bool, format string, args ...any) {
	t.cite(rules)
	if !holds {
		t.fail(rules, format, args...)
	}
}

// ok is for the suite's own work on files and sockets.
func (t *trial) ok(err error) { t.check("", err == nil, "the suite could not go on: %v", err) }

func (t *trial) timedOut(rules, what string) {
	t.fail(rules, "the case's %v ran out while waiting for %s", t.config.Timeout, what)
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
	}
}

// until polls for as long as the case may last.
func (t *trial) until(rules, what string, happened func() bool) {
	for t.cite(rules); !happened(); t.sleep(tick) {
		t.alive(rules)
		// The margin lets this wait be the one that reports, and not one inside happened.
		if deadline, _ := t.ctx.Deadline(); t.ctx.Err() != nil || time.Until(deadline) < t.config.Timeout/20 {
			t.timedOut(rules, what)
		}
	}
}

func (t *trial) claimed(feature string) bool { return slices.Contains(t.claims, feature) }

// shuffled returns each move the given number of times, so that a random history
// cannot miss one.
func (t *trial) shuffled(times int, moves ...func()) []func() {
	deck := slices.Repeat(moves, times)
	t.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}
