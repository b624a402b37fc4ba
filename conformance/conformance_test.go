package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/conformance/goadapter"
	"github.com/localhandoff/handoff/conformance/internal/control"
	_ "github.com/localhandoff/handoff/internal/test/testenv"
)

// adapter returns the command that makes the test binary an adapter.
func adapter(kind, fault string) []string {
	return []string{must(os.Executable()), "adapter", kind, fault}
}

func TestMain(m *testing.M) {
	if len(os.Args) != 4 || os.Args[1] != "adapter" {
		// A process built with -race otherwise sleeps for a second as it exits, and goes on after a race.
		sure(os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1"))
		m.Run()
		return
	}
	kind, fault, server := os.Args[2], os.Args[3], control.NewServer(os.Stdin, os.Stdout)
	switch kind {
	case "go":
		sure(goadapter.Serve(os.Stdin, os.Stdout))
	case "receiver":
		sure(server.Serve((&modelReceiver{fault: fault, server: server}).handle))
	case "sender", "plain":
		sure(server.Serve((&modelSender{fault: fault, plain: kind == "plain"}).handle))
	case "print":
		fmt.Fprintln(os.Stderr, "\x1b[2Jlast words")
		fmt.Print(fault)
	case "hang":
		must(io.Copy(io.Discard, os.Stdin))
	}
}

func runOne(t *testing.T, config Config) Result {
	t.Helper()
	report, err := Run(t.Context(), config)
	if err != nil || len(report.Results) != 1 {
		t.Fatalf("got %v, %v; want one result", report, err)
	}
	return report.Results[0]
}

func TestGoLibrary(t *testing.T) {
	t.Parallel()
	for role, claims := range map[Role][]string{Receiver: {"external", "prunes"}, Sender: {"outbox", "cancel"}} {
		t.Run(string(role), func(t *testing.T) {
			t.Parallel()
			report := Test(t, Config{Role: role, Command: adapter("go", ""), Require: claims})
			// A case may cite only what it checks.
			for i, c := range Cases(role) {
				for _, rule := range c.Rules {
					if r := report.Results[i]; r.Verdict == Pass && !slices.Contains(r.Checked, rule) {
						t.Errorf("%s cites %s, and never checked it", c.Name, rule)
					}
				}
			}
		})
	}
}

func TestEveryMustIsCovered(t *testing.T) {
	spec, readme := string(must(os.ReadFile("../SPEC.md"))), string(must(os.ReadFile("README.md")))
	numbered := regexp.MustCompile(`^- \*\*([A-Z]\d+)\.\*\*`)
	covered := map[string]string{}
	// The first two blocks are the title and the sentence that defines the word.
	for _, block := range strings.Split(strings.ReplaceAll(spec, "\n- ", "\n\n- "), "\n\n")[2:] {
		if number := numbered.FindStringSubmatch(strings.TrimSpace(block)); number != nil {
			if _, twice := covered[number[1]]; twice {
				t.Errorf("two rules have the number %s", number[1])
			}
			covered[number[1]] = ""
		} else if strings.Contains(block, "MUST") {
			t.Errorf("a MUST has no number: %s", block)
		}
	}
	cover := func(rule, by string) {
		if _, ok := covered[rule]; !ok {
			t.Errorf("%s cites %s, which SPEC.md lacks", by, rule)
		}
		covered[rule] = by
	}
	for _, c := range slices.Concat(Cases(Receiver), Cases(Sender)) {
		for _, rule := range c.Rules {
			cover(rule, c.Name)
		}
	}
	for _, row := range regexp.MustCompile(`(?m)^\| ([A-Z]\d+) \| (all|[^|]+) \| \w[^|]+ \|`).FindAllStringSubmatch(readme, -1) {
		if cited, whole := covered[row[1]] != "", row[2] == "all"; cited == whole {
			t.Errorf("README.md says that %q of %s is not observable, and the case that cites it is %q", row[2], row[1], covered[row[1]])
		}
		cover(row[1], "README.md")
	}
	for rule, by := range covered {
		if by == "" {
			t.Errorf("%s is neither cited by a case nor listed in README.md as not observable", rule)
		}
	}
	t.Log(len(covered), "rules")
}

func TestKnownFailuresAndReports(t *testing.T) {
	config := Config{
		Role: Receiver, Command: adapter("receiver", "ignoring after"), Filter: only("order/after", "repeat/keys", "external/retry"), Seed: 7,
	}
	for _, c := range []struct {
		known             []string
		want              []Verdict
		failures, skipped int
	}{
		{nil, []Verdict{Skip, Fail, Pass}, 1, 1},
		{[]string{"order/after"}, []Verdict{Skip, KnownFailure, Pass}, 0, 2},
		{[]string{"order/after", "repeat/keys"}, []Verdict{Skip, KnownFailure, UnexpectedPass}, 1, 2},
	} {
		config.KnownFailures = c.known
		report := must(Run(t.Context(), config))
		var text bytes.Buffer
		var read struct {
			Passed bool
			Report
		}
		sure(report.WriteJSON(&text))
		sure(json.Unmarshal(text.Bytes(), &read))
		if !slices.EqualFunc(read.Results, c.want, func(r Result, v Verdict) bool { return r.Verdict == v }) || read.Passed != (c.failures == 0) || read.Seed != 7 {
			t.Errorf("with %q known, the JSON is %s", c.known, &text)
		}
		text.Reset()
		var suite junitSuite
		sure(report.WriteJUnit(&text))
		sure(xml.Unmarshal(text.Bytes(), &suite))
		if len(suite.Cases) != 3 || suite.Failures != c.failures || suite.Skipped != c.skipped || !strings.Contains(text.String(), "rule R2") {
			t.Errorf("with %q known, the JUnit is %s", c.known, &text)
		}
		if shown := report.Results[1].String(); c.known == nil && !strings.Contains(shown, `> "op" after=20 id="c" kind="append" payload={text: "c"} stamp=30`) {
			t.Errorf("the failure does not show the frames:\n%s", shown)
		}
	}
}

func TestBadAdapters(t *testing.T) {
	for want, config := range map[string]Config{
		"the adapter exited":      {Command: adapter("print", "")},
		"which is no reply":       {Command: adapter("print", "Starting up\n")},
		`the profile is ""`:       {Command: adapter("print", "{}\n")},
		"ran out while waiting":   {Command: adapter("hang", ""), Timeout: 200 * time.Millisecond},
		`does not claim "outbox"`: {Command: adapter("plain", ""), Require: []string{"outbox"}},
	} {
		config.Role, config.Filter = Sender, only("answers/final")
		result := runOne(t, config)
		if result.Verdict != Fail || len(result.Broken) > 0 || !strings.Contains(result.Message, want) {
			t.Errorf("want a failure with %q and no rule, got %v", want, result)
		}
		if shown := result.String(); config.Command[2] == "print" && (!strings.Contains(shown, "last words") || strings.Contains(shown, "\x1b")) {
			t.Errorf("standard error is not shown as plain text: %q", shown)
		}
	}
}

func TestInterruptedRunIsNoVerdict(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if report, err := Run(ctx, Config{Role: Sender, Command: adapter("hang", "")}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, %v", report, err)
	}
}
