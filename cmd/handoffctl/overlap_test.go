package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/files"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// workerMain is a command's child: worker DIR. It holds the lock DIR/busy while
// it lives, and creates DIR/started. It ignores SIGTERM, and ends when that file is deleted.
func workerMain() {
	signal.Ignore(syscall.SIGTERM)
	busy, err := files.Lock(filepath.Join(os.Args[1], "busy"))
	check(err)
	defer busy.Close()
	started := filepath.Join(os.Args[1], "started")
	check(os.WriteFile(started, []byte("yes"), 0o600))
	for read(os.Args[1], "started") != "" {
		time.Sleep(10 * time.Millisecond)
	}
}

// parentMain is a command for listen: parent DIR wait|STATUS [WRAPPER...]. Its first
// run starts a worker, and then waits for it or exits. Later runs print whether it lives.
func parentMain() {
	dir, ending := os.Args[1], os.Args[2]
	if read(dir, "ran") != "" {
		fmt.Println(workerLives(dir))
		return
	}
	check(os.WriteFile(filepath.Join(dir, "ran"), []byte("yes"), 0o600))
	args := append(os.Args[3:], "worker", dir)
	worker := exec.Command(args[0], args[1:]...)
	check(worker.Start())
	if ending == "wait" {
		check(worker.Wait())
		return
	}
	for read(dir, "started") == "" {
		time.Sleep(10 * time.Millisecond)
	}
	status, err := strconv.Atoi(ending)
	check(err)
	os.Exit(status)
}

func workerLives(dir string) bool {
	lock, err := files.Lock(filepath.Join(dir, "busy"))
	if err == nil {
		lock.Close()
	}
	return errors.Is(err, handoff.ErrInUse)
}

// An overlapScene is a receiver whose command is parentMain.
type overlapScene struct {
	t         *testing.T
	root, dir string
	args      []string // for parentMain, after DIR
}

func newOverlapScene(t *testing.T, args ...string) *overlapScene {
	s := &overlapScene{t: t, root: t.TempDir(), dir: t.TempDir(), args: args}
	t.Cleanup(s.endWorker)
	return s
}

func (s *overlapScene) listen() *process {
	args := append([]string{"listen", "box", "job", "--retry-after", "50ms", "--", "parent", s.dir}, s.args...)
	return command(s.root, "handoffctl", args...).serve(s.t)
}

// startWorker enqueues the operation "one", and waits until its worker runs.
func (s *overlapScene) startWorker() {
	_ = command(s.root, "handoffctl", "send", "box", "job", "--id", "one", "--wait", "0s").Run() // answered or not
	testenv.Eventually(s.t, "the worker runs", func() bool { return read(s.dir, "started") != "" })
}

func (s *overlapScene) endWorker() {
	testenv.Eventually(s.t, "the worker has ended", func() bool {
		_ = os.Remove(filepath.Join(s.dir, "started")) // Windows refuses while the worker reads it
		return !workerLives(s.dir)
	})
}

// wantWorkerSeen checks whether the run that answers an operation found the worker alive.
func (s *overlapScene) wantWorkerSeen(id string, want bool) {
	s.t.Helper()
	if got := ctl(s.t, s.root, 0, "send", "box", "job", "--id", id, "--wait", "1m"); got != fmt.Sprintln(want) {
		s.t.Errorf("the command found the worker alive: %q, want %v", got, want)
	}
}

func (p *process) kill(t *testing.T) {
	t.Helper()
	testenv.Must(t, p.Process.Kill())
	_ = p.Wait()
}

func TestKilledListenTakesItsCommandsChildrenWithIt(t *testing.T) {
	t.Parallel()
	s := newOverlapScene(t, "wait")
	first := s.listen()
	s.startWorker()
	first.kill(t)
	s.listen()
	s.wantWorkerSeen("one", false)
}

func TestFailedCommandLeavesNoChildBesideItsRetry(t *testing.T) {
	t.Parallel()
	s := newOverlapScene(t, "1")
	s.listen()
	s.wantWorkerSeen("one", false)
}

func TestDaemonOfAFinishedCommandLivesOnAndBlocksNothing(t *testing.T) {
	t.Parallel()
	s := newOverlapScene(t, "0")
	first := s.listen()
	ctl(t, s.root, 0, "send", "box", "job", "--wait", "1m")
	s.wantWorkerSeen("two", true)
	first.kill(t)
	s.listen()
	s.wantWorkerSeen("three", true)
}
