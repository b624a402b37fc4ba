//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

const (
	pagePath  = "../docs/performance.md"
	chartPath = "../docs/performance.svg"
)

// figure gives three significant digits, which is more than runs agree on.
func figure(x float64) string {
	switch size := math.Abs(x); {
	case size == 0:
		return "0"
	case size < 9.995:
		return fmt.Sprintf("%.2f", x)
	case size < 99.95:
		return fmt.Sprintf("%.1f", x)
	default:
		unit := math.Pow(10, max(math.Floor(math.Log10(size))-2, 0))
		return count(int(math.Round(x/unit) * unit))
	}
}

// count writes a whole number with commas.
func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

// against marks a figure that misses its target.
func against(text string, met bool) string {
	if met {
		return text
	}
	return "**" + text + ", missed**"
}

func times(ratio float64) string { return fmt.Sprintf("%.2f×", ratio) }

func percent(ratio float64) string { return fmt.Sprintf("%.0f%%", 100*ratio) }

// A table is Markdown.
type table struct{ strings.Builder }

func newTable(heads ...any) *table {
	t := &table{}
	t.row(heads...)
	t.WriteString(strings.Repeat("|---", len(heads)) + "|\n")
	return t
}

func (t *table) row(cells ...any) {
	for _, cell := range cells {
		fmt.Fprintf(t, "| %v ", cell)
	}
	t.WriteString("|\n")
}

// conditions says how a section was measured.
func (b *bench) conditions(scenario string) string {
	_, model, _ := strings.Cut(string(must(os.ReadFile("/proc/cpuinfo"))), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	return fmt.Sprintf("<sub>`go run . -scenarios %s`, %s, %d cores of %s, %s.</sub>\n",
		strings.Join(append([]string{scenario}, b.given...), " "), time.Now().Format(time.DateOnly), runtime.NumCPU(), cmp.Or(model, runtime.GOARCH), runtime.Version())
}

func writeSection(name, section string) {
	check(os.WriteFile(pagePath, []byte(splice(string(must(os.ReadFile(pagePath))), name, section)), 0o644))
}

// splice replaces what stands between a scenario's two marker comments.
func splice(page, name, section string) string {
	begin, end := "<!-- begin "+name+" -->\n", "<!-- end "+name+" -->"
	before, rest, _ := strings.Cut(page, begin)
	_, after, found := strings.Cut(rest, end)
	require(found, "%s has no markers for %s", pagePath, name)
	return before + begin + "\n" + section + "\n" + end + after
}
