package files

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// plant writes a file that holds "planted", and returns its path.
func plant(t *testing.T, dir, name string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	testenv.Must(t, os.WriteFile(path, []byte("planted"), 0o600))
	return path
}

func newTombstoneName() string { return "handoff-" + rand.Text() + ".del" }

func TestRemoveClearsOnlyHandoffsTombstones(t *testing.T) {
	dir := t.TempDir()
	plant(t, dir, newTombstoneName())
	others := []string{"notes.del", "handoff-notes.del", rand.Text() + ".del", "my-" + newTombstoneName(), newTombstoneName() + ".txt"}
	for _, name := range others {
		plant(t, dir, name)
	}
	testenv.Must(t, os.Mkdir(filepath.Join(dir, newTombstoneName()), 0o700))

	testenv.Must(t, Remove(filepath.Join(dir, "missing")))
	for _, name := range others {
		wantContent(t, filepath.Join(dir, name), "planted")
	}
	wantEntries(t, dir, len(others)+1)
}

func TestOnlyTheFirstRemoveListsTheFolder(t *testing.T) {
	dir := t.TempDir()
	testenv.Must(t, Remove(plant(t, dir, "first")))
	late := plant(t, dir, newTombstoneName())
	testenv.Must(t, Remove(plant(t, dir, "second")))
	wantContent(t, late, "planted")
	wantEntries(t, dir, 1)
}

func TestBareTombstonesAreClearedOnlyInHandoffsFolders(t *testing.T) {
	dir := t.TempDir()
	bare := plant(t, dir, rand.Text()+".del")
	other := plant(t, dir, "notes.del")
	testenv.Must(t, OwnDir(dir))
	wantContent(t, bare, "planted")

	testenv.Must(t, PrivateDir(dir))
	wantContent(t, other, "planted")
	wantEntries(t, dir, 1)
}

// The reader keeps the tombstone in sight.
func TestRemoveLeavesATombstoneThatWouldBeCleared(t *testing.T) {
	path := newFile(t)
	reader, err := OpenOwn(path)
	testenv.Must(t, err)
	defer reader.Close()
	testenv.Must(t, Remove(path))
	entries, err := os.ReadDir(filepath.Dir(path))
	testenv.Must(t, err)
	if len(entries) != 1 || !tombstoneName.MatchString(entries[0].Name()) {
		t.Fatalf("the folder holds %v", entries)
	}
}

func TestRemoveDeletesAReadOnlyFile(t *testing.T) {
	path := newFile(t)
	testenv.Must(t, os.Chmod(path, 0o400))
	testenv.Must(t, Remove(path))
	wantEntries(t, filepath.Dir(path), 0)
}

func TestRemoveTakesRelativeAndLongPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	// At 230 bytes only the tombstone's path is past Windows' traditional limit.
	here, err := os.Getwd()
	testenv.Must(t, err)
	for _, dir := range []string{"short", strings.Repeat("a", 230-len(here)), strings.Repeat("b", 250)} {
		testenv.Must(t, MakeDir(dir))
		testenv.Must(t, Remove(plant(t, dir, "file")))
		wantEntries(t, dir, 0)
	}
}

// A sender and its receiver may both remove one drop file.
func TestRemovesOfOneFileAtOnceAllSucceed(t *testing.T) {
	dir := t.TempDir()
	for range 50 {
		path := plant(t, dir, "file")
		var removes sync.WaitGroup
		for range 4 {
			removes.Go(func() {
				if err := Remove(path); err != nil {
					t.Error(err)
				}
			})
		}
		removes.Wait()
		wantEntries(t, dir, 0)
	}
}
