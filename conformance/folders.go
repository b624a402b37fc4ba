package conformance

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// backUp copies the data folder, and returns the function that puts the copy
// back. The implementation must not be running at either time.
func (t *trial) backUp() (restore func()) {
	var folders []string
	contents := map[string][]byte{}
	t.ok(filepath.WalkDir(t.data, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir():
			folders = append(folders, path)
		case entry.Type().IsRegular():
			contents[path], err = os.ReadFile(path)
		}
		return err
	}))
	t.log("back up the data folder")
	return func() {
		t.log("restore the data folder")
		t.ok(os.RemoveAll(t.data))
		for _, path := range folders {
			t.ok(os.Mkdir(path, 0o700))
		}
		for path, content := range contents {
			t.ok(os.WriteFile(path, content, 0o600))
		}
	}
}

// checkModes looks at everything that the implementation made under the root.
func (t *trial) checkModes() {
	t.ok(filepath.WalkDir(filepath.Join(t.root, "endpoints"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil {
			t.check("E5", isPrivate(info.Mode()), "%s has the mode %v", path, info.Mode())
		}
		return nil
	}))
}

func (t *trial) dropPath(name string) string { return filepath.Join(t.endpoint.Dir(), "drop", name) }

// dropNames lists the names in drop/ that have the suffix, in order.
func (t *trial) dropNames(suffix string) (names []string) {
	entries, err := os.ReadDir(t.dropPath(""))
	if !errors.Is(err, fs.ErrNotExist) {
		t.ok(err)
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (t *trial) hasDrop(name string) bool { return slices.Contains(t.dropNames(name), name) }

func badName(name string) string { return strings.TrimSuffix(name, ".ops") + ".bad" }
