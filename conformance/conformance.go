// Package conformance judges an implementation of the Handoff protocol from
// outside. It starts the implementation behind a small adapter, plays the other
// app over the real socket or pipe, kills it, and counts its effects.
// README.md defines the adapter, and SPEC.md the rules that the cases cite.
//
// Call [Test] from a Go test, or [Run] from a program.
package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Role is the side that the implementation under test plays.
type Role string

// The roles.
const (
	Receiver Role = "receiver"
	Sender   Role = "sender"
)

// The defaults of [Config].
const (
	DefaultTimeout  = time.Minute
	DefaultParallel = 8
)

// A Config says what to test. Only Role and Command are required.
type Config struct {
	Role    Role
	Command []string // the adapter and its arguments

	Filter   *regexp.Regexp // picks cases by name; nil picks all
	Seed     uint64         // for the random cases; 0 picks one
	Timeout  time.Duration  // for each case
	Parallel int            // how many cases run at a time

	// KnownFailures names the cases that are expected to fail. One that passes
	// fails the run, so that the list cannot go stale.
	KnownFailures []string
	// Require lists the profile and features that the adapter must claim.
	// Otherwise the cases for what it does not claim are skipped.
	Require []string
	// OnResult, if set, is called as each case ends, one call at a time.
	OnResult func(Result)
}

// A Case is one test of the suite.
type Case struct {
	Name  string
	Rules []string // the numbers in SPEC.md that it checks
	Needs string   // a profile or feature without which it is skipped

	run func(*trial)
}

// newCase takes the rules as one text, with spaces between them.
func newCase(name, rules, needs string, run func(*trial)) Case {
	return Case{Name: name, Rules: strings.Fields(rules), Needs: needs, run: run}
}

// Cases lists the cases for a role, in order of name.
func Cases(role Role) (all []Case) {
	switch role {
	case Receiver:
		all = slices.Concat(receiverWireCases(), receiverRuleCases(), receiverHandlerCases(), receiverCrashCases(), receiverDropCases())
	case Sender:
		all = slices.Concat(senderWireCases(), senderOutboxCases(), senderDropCases())
	}
	slices.SortFunc(all, func(a, b Case) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Select returns the cases that [Run] would run.
func (c Config) Select() ([]Case, error) {
	all := Cases(c.Role)
	if all == nil {
		return nil, fmt.Errorf("the role is %q, and must be %q or %q", c.Role, Receiver, Sender)
	}
	for _, name := range c.KnownFailures {
		if !slices.ContainsFunc(all, func(c Case) bool { return c.Name == name }) {
			return nil, fmt.Errorf("the known failure %q is not a case for a %s", name, c.Role)
		}
	}
	all = slices.DeleteFunc(all, func(each Case) bool { return c.Filter != nil && !c.Filter.MatchString(each.Name) })
	if len(all) == 0 {
		return nil, fmt.Errorf("no case for a %s matches %q", c.Role, c.Filter)
	}
	return all, nil
}

// Run runs the suite. An error means that it could not; the report says whether
// the implementation passed.
func Run(ctx context.Context, config Config) (*Report, error) {
	cases, err := config.Select()
	switch {
	case err != nil:
		return nil, err
	case config.Timeout < 0 || config.Parallel < 0:
		return nil, errors.New("the time-out and the number of parallel cases must not be negative")
	case len(config.Command) == 0:
		return nil, errors.New("no command to test")
	}
	if _, err := exec.LookPath(config.Command[0]); err != nil {
		return nil, err
	}
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	config.Seed = cmp.Or(config.Seed, 1+rand.Uint64N(1<<32))

	report := &Report{Role: config.Role, Seed: config.Seed, Results: make([]Result, len(cases))}
	began := time.Now()
	slots := make(chan struct{}, cmp.Or(config.Parallel, DefaultParallel))
	var running sync.WaitGroup
	var telling sync.Mutex
	for i, c := range cases {
		slots <- struct{}{}
		if ctx.Err() != nil {
			break
		}
		running.Go(func() {
			defer func() { <-slots }()
			report.Results[i] = try(ctx, &config, c)
			telling.Lock()
			defer telling.Unlock()
			if config.OnResult != nil && ctx.Err() == nil {
				config.OnResult(report.Results[i])
			}
		})
	}
	running.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	report.Seconds = time.Since(began).Seconds()
	return report, nil
}

// Test runs the suite, and reports each case as a subtest of t.
func Test(t *testing.T, config Config) *Report {
	t.Helper()
	report, err := Run(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Log(report)
	for _, result := range report.Results {
		t.Run(result.Case, func(t *testing.T) {
			switch result.Verdict {
			case Fail, UnexpectedPass:
				t.Error(result)
			case Skip, KnownFailure:
				t.Skip(result)
			case Pass:
			}
		})
	}
	return report
}
