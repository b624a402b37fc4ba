package doctest

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// unindent also marks where the first line begins and the last ends, so that only whole lines match.
func unindent(code string) string {
	var lines []string
	for line := range strings.Lines(code) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

func quoted(block string, sources []string) bool {
	return slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(unindent(source), unindent(block)) })
}

func TestGoBlocksAreQuotedFromExamples(t *testing.T) {
	sources := readAll(t, checkout, ".go")
	maps.DeleteFunc(sources, func(name, _ string) bool {
		return !strings.HasPrefix(name, "examples/") && !strings.HasSuffix(name, "/example_test.go")
	})
	pages := readAll(t, checkout, ".md")
	for _, name := range []string{"README.md", "docs/guide.md"} {
		_, blocks := split(pages[name])
		if len(blocks) == 0 {
			t.Errorf("%s has no Go blocks", name)
		}
		for _, block := range blocks {
			if !quoted(block, slices.Collect(maps.Values(sources))) {
				t.Errorf("%s has code that is in no example:\n%s", name, block)
			}
		}
	}
}

func TestTheReadmeHoldsBothProgramsWhole(t *testing.T) {
	sources := readAll(t, checkout, ".go")
	_, blocks := split(readAll(t, checkout, ".md")["README.md"])
	for i, name := range []string{"examples/quickstart/receiver/main.go", "examples/quickstart/sender/main.go"} {
		if i >= len(blocks) || blocks[i]+"\n" != sources[name] {
			t.Errorf("Go block %d of README.md is not %s", i+1, name)
		}
	}
}

func TestOnlyWholeLinesInOrderAreAQuote(t *testing.T) {
	source := []string{"func f() {\n\ta := 1\n\tb := 2\n\tc := 3\n}\n"}
	for block, want := range map[string]bool{"a := 1\nb := 2": true, "a := 1\nc := 3": false, "a := 2": false, ":= 1": false} {
		if quoted(block, source) != want {
			t.Errorf("quoted(%q) is not %v", block, want)
		}
	}
}
