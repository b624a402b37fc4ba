package main

import (
	"errors"
	"flag"
	"fmt"
	"strconv"
	"time"

	"github.com/localhandoff/handoff/handoff"
)

const maxTimes = 1_000_000 // what an outbox holds by default

var changeKinds = map[string]handoff.Kind[change, level]{"add": addStock, "take": takeStock, "set": setStock}

// A request is the sender's command line.
type request struct {
	verb string
	change
	id     string
	times  int
	wait   time.Duration
	outbox string
}

func parseRequest(args []string) (r request, err error) {
	flags := newFlags()
	flags.Func("id", "", func(id string) error {
		r.id = id
		if id == "" {
			return errors.New("an ID cannot be empty") // as from an unset variable, which would lose the protection
		}
		return nil
	})
	flags.IntVar(&r.times, "times", 1, "")
	flags.DurationVar(&r.wait, "wait", 10*time.Second, "")
	flags.StringVar(&r.outbox, "outbox", "", "")
	if err := parse(flags, args); err != nil {
		return r, err
	}
	if err := r.readArguments(flags); err != nil {
		return r, fmt.Errorf("%w: %w", errUsage, err)
	}
	return r, nil
}

func (r *request) readArguments(flags *flag.FlagSet) (err error) {
	r.verb, r.Part = flags.Arg(0), flags.Arg(1)
	_, changes := changeKinds[r.verb]
	switch {
	case r.times < 1 || r.times > maxTimes:
		return fmt.Errorf("-times must be from 1 to %d", maxTimes)
	case r.wait < 0:
		return errors.New("-wait must not be negative")
	case r.verb == "flush":
		if flags.NArg() != 1 || r.id != "" || r.times != 1 {
			return errors.New("flush takes no arguments, no -id and no -times, and flags come first")
		}
	case r.verb == "count":
		if flags.NArg() != 2 {
			return errors.New("count takes PART, and flags come first")
		}
	case !changes:
		return fmt.Errorf("the sender needs add, take, set, count or flush, and got %q", r.verb)
	case flags.NArg() != 3:
		return fmt.Errorf("%s takes PART and N, and flags come first", r.verb)
	default:
		if r.N, err = strconv.ParseUint(flags.Arg(2), 10, 64); err != nil {
			return fmt.Errorf("%q is not a whole number from 0 to 2^64 - 1", flags.Arg(2))
		}
	}
	return nil
}

// ids are the same in every run with one -id, so that a repeat adds nothing.
func (r request) ids() []handoff.ID {
	ids := make([]handoff.ID, r.times)
	for i := range ids {
		switch {
		case r.id == "":
			ids[i] = handoff.NewID()
		case r.times == 1:
			ids[i] = handoff.ID(r.id)
		default:
			ids[i] = handoff.ID(r.id + "/" + strconv.Itoa(i+1))
		}
	}
	return ids
}
