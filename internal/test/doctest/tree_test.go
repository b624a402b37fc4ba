package doctest

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

var checkout = os.DirFS("../../..")

// readAll returns the text of each file with the extension, by its path.
func readAll(t *testing.T, tree fs.FS, extension string) map[string]string {
	files := map[string]string{}
	testenv.Must(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" || entry.Name() == "node_modules" || entry.Name() == "testdata":
			if entry.IsDir() {
				return fs.SkipDir
			}
		case path.Ext(name) == extension:
			text, err := fs.ReadFile(tree, name)
			files[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
			return err
		}
		return nil
	}))
	return files
}

// split separates a Markdown page's prose from its fenced code, of which it returns the Go.
func split(page string) (prose string, goBlocks []string) {
	for i, part := range strings.Split("\n"+page, "\n```") {
		if i%2 == 0 {
			prose += part + "\n"
		} else if code, ok := strings.CutPrefix(part, "go\n"); ok {
			goBlocks = append(goBlocks, code)
		}
	}
	return prose, goBlocks
}
