//go:build linux

// Command bench measures Handoff beside what an app would use instead.
// docs/performance.md gives the method. Run it in this folder; -h lists the flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A scenario returns its section of the page, as Markdown.
type scenario struct {
	name string
	run  func(*bench) string
}

var scenarios = []scenario{
	{"compare", (*bench).compare},
	{"commits", (*bench).commitsWaited},
	{"stored", (*bench).stored},
	{"backlog", (*bench).backlog},
	{"behind", (*bench).behindLarge},
	{"shrink", (*bench).shrink},
	{"crowd", (*bench).crowd},
	{"drops", (*bench).drops},
	{"replay", (*bench).replay},
	{"rejections", (*bench).rejections},
	{"idle", (*bench).idle},
	{"calls", (*bench).calls},
}

// options are the flags.
type options struct {
	scenarios, contenders, ids, cases []string
	callers                           []int
	length                            time.Duration
	rounds                            int
	scale                             float64
	work, profiles                    string
	write                             bool
	given                             []string // the flags that bear on the figures
}

func main() {
	o, err := parse(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err == nil {
		err = measure(o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	choose(flags, &o.scenarios, "scenarios", names(scenarios, func(s scenario) string { return s.name }), 1)
	choose(flags, &o.contenders, "contenders", names(contenders, func(c contender) string { return c.name }), len(contenders))
	choose(flags, &o.ids, "ids", []string{"default", "ordered", "random"}, 3)
	choose(flags, &o.cases, "cases", names(callCases, func(c callCase) string { return c.name }), len(callCases))
	callers := flags.String("callers", "1,64,1024", "numbers of callers")
	seconds := flags.Float64("seconds", 2, "length of a timed run")
	flags.IntVar(&o.rounds, "rounds", 3, "how often each run is repeated, interleaved with the others")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies the sizes of stores and backlogs, and the time spent idle")
	flags.StringVar(&o.work, "work", "", "a `folder` on the disk under test, which keeps programs and filled stores for the next time (default: a temporary one)")
	flags.StringVar(&o.profiles, "profiles", "", "a `folder` for CPU profiles of Handoff's two processes")
	flags.BoolVar(&o.write, "write", false, "put the figures in "+pagePath)
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	flags.Visit(func(f *flag.Flag) {
		if !slices.Contains([]string{"scenarios", "work", "write"}, f.Name) {
			o.given = append(o.given, "-"+f.Name, f.Value.String())
		}
	})
	for text := range strings.SplitSeq(*callers, ",") {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			return o, fmt.Errorf("-callers: %q is not a positive number", text)
		}
		o.callers = append(o.callers, n)
	}
	o.length = time.Duration(*seconds * float64(time.Second))
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if *seconds < 0.1 || o.rounds < 1 || o.scale <= 0 || o.scale > 1 {
		return o, errors.New("-seconds must be at least 0.1, -rounds at least 1, and -scale above 0 and at most 1")
	}
	return o, nil
}

// A choice is a flag that takes some of the known names.
type choice struct {
	known  []string
	chosen *[]string
}

// choose declares a choice whose default is the first few names.
func choose(flags *flag.FlagSet, chosen *[]string, name string, known []string, few int) {
	*chosen = known[:few]
	flags.Var(choice{known, chosen}, name, "all, or a `list` from "+strings.Join(known, ","))
}

func (c choice) String() string {
	if c.chosen == nil {
		return ""
	}
	return strings.Join(*c.chosen, ",")
}

func (c choice) Set(list string) error {
	*c.chosen = strings.Split(list, ",")
	if list == "all" {
		*c.chosen = c.known
	}
	for _, item := range *c.chosen {
		if !slices.Contains(c.known, item) {
			return fmt.Errorf("there is no %q", item)
		}
	}
	return nil
}

func names[T any](items []T, name func(T) string) (all []string) {
	for _, item := range items {
		all = append(all, name(item))
	}
	return all
}

// A failure is the panic that abandons a measurement, so that deferred calls
// end its processes and remove its files.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func require(ok bool, format string, args ...any) {
	if !ok {
		check(fmt.Errorf(format, args...))
	}
}

// catch, when deferred, turns a failure into an error.
func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case failure:
		*err = r.error
	default:
		panic(r)
	}
}

func measure(o options) (err error) {
	defer catch(&err)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.work == "" {
		o.work = must(os.MkdirTemp("", "bench"))
		defer os.RemoveAll(o.work)
	}
	o.work = must(filepath.Abs(o.work))
	check(os.MkdirAll(o.work, 0o700))
	b := &bench{options: o, ctx: ctx, built: map[string]string{}}
	for _, s := range scenarios {
		if slices.Contains(o.scenarios, s.name) {
			section := s.run(b) + "\n" + b.conditions(s.name)
			fmt.Printf("## %s\n\n%s\n", s.name, section)
			if o.write {
				writeSection(s.name, section)
			}
		}
	}
	return nil
}
