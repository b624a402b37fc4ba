//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// detachedMain runs a program in a session of its own, as a daemon does: detached PROGRAM ARG...
func detachedMain() {
	path, err := exec.LookPath(os.Args[1])
	check(err)
	_, err = syscall.Setsid()
	check(err)
	check(syscall.Exec(path, os.Args[1:], os.Environ()))
}

func init() { programs["detached"] = detachedMain }

func TestListenWaitsForAChildThatItCannotKill(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		s := newOverlapScene(t, "wait", "detached")
		s.restartAndAwaitRefusal(sig)
		s.endWorker()
		s.wantWorkerSeen("one", false)
	}
}

func TestDeletingTheLockEndsTheWaitForADaemon(t *testing.T) {
	t.Parallel()
	s := newOverlapScene(t, "wait", "detached")
	s.restartAndAwaitRefusal(syscall.SIGKILL)
	testenv.Must(t, os.Remove(filepath.Join(s.root, "data", "box", "command.lock")))
	s.wantWorkerSeen("one", true)
}

// restartAndAwaitRefusal ends listen in the middle of a run, and waits until the
// next listen has declined to start the command.
func (s *overlapScene) restartAndAwaitRefusal(sig syscall.Signal) {
	first := s.listen()
	s.startWorker()
	testenv.Must(s.t, first.Process.Signal(sig))
	_ = first.Wait()
	s.listen()
	testenv.Eventually(s.t, "the operation is put off", func() bool {
		listed := ctl(s.t, s.root, 0, "outbox", "list", "--json")
		if listed == "" {
			s.t.Fatal("the command ran again while its child lived")
		}
		return strings.Contains(listed, "a process of an earlier run")
	})
}

func TestDaemonOfAFailedCommandBlocksNothing(t *testing.T) {
	t.Parallel()
	s := newOverlapScene(t, "1", "detached")
	s.listen()
	s.wantWorkerSeen("one", true)
}

func TestInterruptedListenKillsAPipelineThatIgnoresSIGTERM(t *testing.T) {
	t.Parallel()
	s := newOverlapScene(t, "wait", "sh", "-c", `"$@" | cat`, "sh")
	first := s.listen()
	s.startWorker()
	testenv.Must(t, first.Process.Signal(syscall.SIGTERM))
	testenv.Must(t, first.Wait())
	s.listen()
	s.wantWorkerSeen("one", false)
}
