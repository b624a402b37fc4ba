package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/localhandoff/handoff/cmd/handoffctl/internal/cborjson"
	"github.com/localhandoff/handoff/cmd/handoffctl/internal/safetext"
)

// println writes a line to standard output. All that a command prints passes
// through here or through printTable, and so is escaped.
func (a *app) println(line string) {
	fmt.Fprintln(a.stdout, safetext.Escape(line))
}

func (a *app) printJSON(value any) { a.println(jsonLine(value)) }

func jsonLine(value any) string {
	var text strings.Builder
	out := json.NewEncoder(&text)
	out.SetEscapeHTML(false)
	if err := out.Encode(value); err != nil {
		panic(err) // the tool's own types all have a JSON form
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// A row is a line of a table, or with --json an object.
type row interface{ cells() []any }

// printRows prints nothing if there are no rows.
func printRows[R row](a *app, header string, rows []R) {
	if a.json || len(rows) == 0 {
		for _, r := range rows {
			a.printJSON(r)
		}
		return
	}
	lines := [][]any{nil}
	for title := range strings.FieldsSeq(header) {
		lines[0] = append(lines[0], title)
	}
	for _, r := range rows {
		lines = append(lines, r.cells())
	}
	a.printTable(lines)
}

func (a *app) printTable(lines [][]any) {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, cells := range lines {
		texts := make([]string, len(cells))
		for i, cell := range cells {
			texts[i] = cmp.Or(safetext.Escape(fmt.Sprint(cell)), "-")
		}
		fmt.Fprintln(table, strings.Join(texts, "\t"))
	}
	_ = table.Flush() // stdout keeps the error
}

// render returns CBOR as JSON, or else in diagnostic notation. No bytes give neither.
func render(data []byte) (_ json.RawMessage, diagnostic string) {
	if data == nil {
		return nil, ""
	}
	text, err := cborjson.ToJSON(data)
	if err != nil {
		return nil, cborjson.Diagnose(data)
	}
	return json.RawMessage(text), ""
}

// A payload is an operation's payload as it is printed.
type payload struct {
	JSON       json.RawMessage `json:"payload,omitempty"`
	Diagnostic string          `json:"payload_diag,omitempty"`
}

func payloadOf(data []byte) (p payload) {
	p.JSON, p.Diagnostic = render(data)
	return p
}

func (p payload) text() string { return string(p.JSON) + p.Diagnostic }

// shorten cuts s to at most n characters.
func shorten(s string, n int) string {
	if cut := fmt.Sprintf("%.*s", n, s); cut == s {
		return s
	}
	return fmt.Sprintf("%.*s...", n-3, s)
}

// orBlank is for a number that is 0 when it is not known.
func orBlank(n int) any {
	if n == 0 {
		return ""
	}
	return n
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// progressBar draws on standard error, if that is a terminal and there are several operations.
func (a *app) progressBar(total int) (set func(int), remove func()) {
	f, ok := a.stderr.(*os.File)
	if !ok || total < 2 || !term.IsTerminal(int(f.Fd())) || os.Getenv("TERM") == "dumb" {
		return func(int) {}, func() {}
	}
	bar := progressbar.NewOptions(total,
		progressbar.OptionSetWriter(f), progressbar.OptionSetDescription("answered"), progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(), progressbar.OptionSetPredictTime(false), progressbar.OptionSetTheme(progressbar.ThemeASCII),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	most := 0 // the outbox catches up with what lookups have shown, and the bar must not run back
	return func(n int) {
			most = max(most, n)
			_ = bar.Set(most)
		}, func() {
			_ = bar.Clear()
		}
}
