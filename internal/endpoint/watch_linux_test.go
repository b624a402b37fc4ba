package endpoint

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/internal/wait"
)

func TestAWatcherSeesEachChangeThatACheckWouldActOn(t *testing.T) {
	for name, change := range map[string]func(*Endpoint, string) error{
		"the socket is deleted":   func(_ *Endpoint, socket string) error { return os.Remove(socket) },
		"the lock is deleted":     func(e *Endpoint, _ string) error { return os.Remove(e.lockPath()) },
		"the address is changed":  func(e *Endpoint, _ string) error { return os.WriteFile(e.addressPath(), nil, 0o600) },
		"the root is moved":       func(e *Endpoint, _ string) error { return os.Rename(e.root, filepath.Join(t.TempDir(), "moved")) },
		"a drop file is left":     func(e *Endpoint, _ string) error { return os.WriteFile(filepath.Join(e.dropDir(), "x"), nil, 0o600) },
		"the drop folder is gone": func(e *Endpoint, _ string) error { return os.Remove(e.dropDir()) },
	} {
		for _, root := range []string{newRoot(t), longRoot(t)} {
			listen(t, root)
			e, changed := newEndpoint(t, root), wait.NewSignal()
			testenv.Must(t, os.Mkdir(e.dropDir(), 0o700))
			watcher := e.NewWatcher(changed)
			watcher.Renew()
			socket, err := e.readAddress()
			if err != nil || len(changed) > 0 {
				t.Fatalf("before any change: %v, and %d signals", err, len(changed))
			}
			testenv.Must(t, change(e, socket))
			testenv.Eventually(t, "it sees that "+name, func() bool { return len(changed) > 0 })
			watcher.Close()
		}
	}
}

func TestAWatcherThatCannotWatchSaysSo(t *testing.T) {
	changed := wait.NewSignal()
	watcher := newEndpoint(t, newRoot(t)).NewWatcher(changed)
	defer watcher.Close()
	watcher.Renew()
	if len(changed) == 0 {
		t.Fatal("there is no signal")
	}
}
