package doctest

import (
	"go/build"
	"strings"
	"testing"
)

// CONTRIBUTING.md draws these layers.
func TestNoPackageImportsWhatItsLayerForbids(t *testing.T) {
	const ours, bbolt = "github.com/localhandoff/handoff/", "go.etcd.io/bbolt"
	for dir, forbidden := range map[string][]string{
		"handoff":                   {ours},
		"wire":                      {ours},
		"internal/rules":            {bbolt, "database/sql", "net", "os", "log/slog", "sync", ours + "internal/store"},
		"internal/store":            {bbolt, "database/sql", ours + "internal/store/"},
		"internal/store/bolt/pages": {bbolt, ours},
		"internal/test/storetest":   {bbolt, ours + "internal/store/"},
		"sender":                    {ours + "receiver", ours + "internal/store/bolt/"},
		"receiver":                  {ours + "sender", ours + "internal/store/bolt/"},
	} {
		pkg, err := build.ImportDir("../../../"+dir, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, imported := range pkg.Imports {
			for _, prefix := range forbidden {
				if strings.HasPrefix(imported, prefix) {
					t.Errorf("%s imports %s", dir, imported)
				}
			}
		}
	}
}
