package endpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/localhandoff/handoff/internal/fault"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/wire"
)

const (
	endpointsFolder = "endpoints"
	dataFolder      = "data"
	outboxPrefix    = "outbox-"
	outboxSuffix    = ".db"
)

// Root returns the absolute path of the root folder: dir, or $HANDOFF_DIR, or
// the system's default. It creates nothing.
func Root(dir string) (string, error) {
	if dir == "" {
		dir = os.Getenv("HANDOFF_DIR")
	}
	if dir == "" {
		var err error
		if dir, err = defaultRoot(); err != nil {
			return "", fmt.Errorf("no folder for Handoff (set HANDOFF_DIR or Config.Dir): %w", err)
		}
	}
	return filepath.Abs(dir)
}

// DataDir makes the private folder for an app's stores, and returns its path.
func DataDir(root, name string) (string, error) {
	if err := wire.CheckName(name); err != nil {
		return "", err
	}
	return makeFolders(root, dataFolder, name)
}

// Names lists the receivers that have a folder under root, running or not, in
// order. It creates nothing.
func Names(root string) ([]string, error) { return namedFolders(filepath.Join(root, endpointsFolder)) }

// Apps lists the apps that have a folder for their stores, in order. It creates nothing.
func Apps(root string) ([]string, error) { return namedFolders(filepath.Join(root, dataFolder)) }

// OutboxPath returns the default place of the outbox from one app to another,
// which is in [DataDir]. Both names must be valid. It creates nothing.
func OutboxPath(root, from, to string) string {
	return filepath.Join(root, dataFolder, from, outboxPrefix+to+outboxSuffix)
}

// Outboxes lists the receivers for which the app from has an outbox in its
// default place. It creates nothing.
func Outboxes(root, from string) ([]string, error) {
	if err := wire.CheckName(from); err != nil {
		return nil, err
	}
	entries, err := readDir(filepath.Join(root, dataFolder, from))
	var names []string
	for _, entry := range entries {
		name, starts := strings.CutPrefix(entry.Name(), outboxPrefix)
		name, ends := strings.CutSuffix(name, outboxSuffix)
		if starts && ends && wire.CheckName(name) == nil {
			names = append(names, name)
		}
	}
	return names, err
}

func namedFolders(dir string) ([]string, error) {
	entries, err := readDir(dir)
	var names []string
	for _, entry := range entries {
		if entry.IsDir() && wire.CheckName(entry.Name()) == nil {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// readDir lists a folder in name order. A missing folder is empty.
func readDir(dir string) ([]os.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if files.IsMissing(err) {
		return nil, nil
	}
	return entries, fault.Classify(err)
}

// makeFolders makes root and a chain of private folders in it, and returns the last.
func makeFolders(root string, chain ...string) (string, error) {
	prepare := files.PrivateDir
	if isShared(root) {
		prepare = files.OwnDir
	}
	if err := prepare(root); err != nil {
		return "", err
	}
	dir := root
	for _, name := range chain {
		dir = filepath.Join(dir, name)
		if err := files.PrivateDir(dir); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// isShared reports whether root has other uses, as /tmp or a home folder has.
// Changing the mode of such a folder would break them.
func isShared(root string) bool {
	info, err := os.Stat(root)
	if err != nil || !info.IsDir() {
		return false
	}
	dir, err := os.Open(root)
	if err != nil {
		return true
	}
	defer dir.Close()
	if info.Mode()&os.ModeSticky != 0 {
		return true
	}
	names, _ := dir.Readdirnames(3)
	for _, name := range names {
		if name != endpointsFolder && name != dataFolder {
			return true
		}
	}
	return false
}
