package conformance

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// A Verdict is how a case ended.
type Verdict string

// The verdicts. Fail and UnexpectedPass fail the run.
const (
	Pass           Verdict = "pass"
	Fail           Verdict = "fail"
	Skip           Verdict = "skip"
	KnownFailure   Verdict = "known-failure"
	UnexpectedPass Verdict = "unexpected-pass"
)

// A Result is what became of one case.
type Result struct {
	Case    string   `json:"case"`
	Verdict Verdict  `json:"verdict"`
	Seconds float64  `json:"seconds"`
	Checked []string `json:"checked,omitempty"` // the rules that it got as far as checking
	Broken  []string `json:"broken,omitempty"`  // the rules behind the check that failed; none if the adapter is at fault
	Message string   `json:"message,omitempty"` // why it failed or was skipped
	Trace   []string `json:"trace,omitempty"`   // the last frames and events before a failure
	Stderr  string   `json:"stderr,omitempty"`  // the end of the adapter's, after a failure
}

// String gives a line for the case, and for a failure the evidence.
func (r Result) String() string {
	text := fmt.Sprintf("%-5s %s (%.1fs)", strings.ToUpper(string(r.Verdict)), r.Case, r.Seconds)
	if r.Message != "" {
		text += ": " + r.reason()
	}
	if r.Verdict == Fail {
		text += strings.ReplaceAll("\n"+r.evidence(), "\n", "\n      ")
	}
	return printable(text)
}

func (r Result) reason() string {
	if len(r.Broken) == 0 {
		return r.Message
	}
	return "rule " + strings.Join(r.Broken, ", ") + ": " + r.Message
}

func (r Result) evidence() string {
	text := strings.Join(r.Trace, "\n")
	if r.Stderr != "" {
		text += "\nstandard error:\n" + strings.TrimSpace(r.Stderr)
	}
	return text
}

// printable keeps what an implementation wrote from driving the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r == '\n' || r == '\t' || unicode.IsGraphic(r):
			return r
		}
		return unicode.ReplacementChar
	}, s)
}

// A Report is the outcome of a run.
type Report struct {
	Role    Role     `json:"role"`
	Seed    uint64   `json:"seed"`
	Seconds float64  `json:"seconds"`
	Results []Result `json:"results"`
}

func (r *Report) count(v Verdict) (n int) {
	for _, result := range r.Results {
		if result.Verdict == v {
			n++
		}
	}
	return n
}

// Passed reports whether no case failed, or passed, against expectation.
func (r *Report) Passed() bool { return r.count(Fail)+r.count(UnexpectedPass) == 0 }

// String sums the report up in one line.
func (r *Report) String() string {
	text := fmt.Sprintf("%s: %d passed, %d failed, %d skipped", r.Role, r.count(Pass), r.count(Fail), r.count(Skip))
	if known, stale := r.count(KnownFailure), r.count(UnexpectedPass); known+stale > 0 {
		text += fmt.Sprintf(", %d failed as known, %d passed unexpectedly", known, stale)
	}
	return fmt.Sprintf("%s in %.1fs, seed %d", text, r.Seconds, r.Seed)
}

// WriteJSON writes the report as one JSON object.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(struct {
		Passed bool `json:"passed"`
		*Report
	}{r.Passed(), r})
}

type junitSuite struct {
	XMLName  xml.Name `xml:"testsuite"`
	Name     string   `xml:"name,attr"`
	Tests    int      `xml:"tests,attr"`
	Failures int      `xml:"failures,attr"`
	Skipped  int      `xml:"skipped,attr"`
	Seconds  float64  `xml:"time,attr"`

	Cases   []junitCase `xml:"testcase"`
	Summary string      `xml:"system-out"`
}

type junitCase struct {
	Class   string     `xml:"classname,attr"`
	Name    string     `xml:"name,attr"`
	Seconds float64    `xml:"time,attr"`
	Failure *junitNote `xml:"failure"`
	Skipped *junitNote `xml:"skipped"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes the report as JUnit XML, with known failures as skipped.
func (r *Report) WriteJUnit(w io.Writer) error {
	suite := junitSuite{Name: "handoff." + string(r.Role), Tests: len(r.Results), Seconds: r.Seconds, Summary: r.String()}
	for _, result := range r.Results {
		c := junitCase{Class: suite.Name, Name: result.Case, Seconds: result.Seconds}
		note := &junitNote{result.reason(), result.evidence()}
		switch result.Verdict {
		case Fail, UnexpectedPass:
			c.Failure = note
			suite.Failures++
		case Skip, KnownFailure:
			c.Skipped = note
			suite.Skipped++
		case Pass:
		}
		suite.Cases = append(suite.Cases, c)
	}
	text, err := xml.MarshalIndent(suite, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
