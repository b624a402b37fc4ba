package doctest

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors are the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	prose, _ := split(page)
	for _, match := range heading.FindAllStringSubmatch(prose, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func brokenLinks(t *testing.T, tree fs.FS) (broken []string) {
	pages := readAll(t, tree, ".md")
	for name, page := range pages {
		prose, _ := split(page)
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose, ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			if strings.Contains(file, ":") {
				continue // on the web
			}
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			_, err := fs.Stat(tree, target)
			if page, isPage := pages[target]; err != nil || isPage && anchor != "" && !slices.Contains(anchors(page), anchor) {
				broken = append(broken, name+": "+match[1])
			}
		}
	}
	slices.Sort(broken)
	return broken
}

func TestRelativeLinksResolve(t *testing.T) {
	for _, broken := range brokenLinks(t, checkout) {
		t.Error("broken link in", broken)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	got := brokenLinks(t, fstest.MapFS{
		"a.md":      {Data: []byte("# 1. It's `here`\n[ok](docs) [ok](#1-its-here) [ok](https://example.com) `f[T](ok)` [bad](b.md)\n```go\nf[T](ok)\n```\n")},
		"docs/b.md": {Data: []byte("[ok](../a.md#1-its-here) [bad](../a.md#there)")},
	})
	if want := []string{"a.md: b.md", "docs/b.md: ../a.md#there"}; !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
}
