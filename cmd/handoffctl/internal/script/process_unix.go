//go:build linux || darwin || freebsd

package script

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// A processTree is one run of the command, with the processes that it starts.
// Two things keep it from overlapping the next run, even if this process is killed:
//
//   - All its processes inherit a lock, which the next run needs.
//   - A watchdog kills its process group, so that the lock soon comes free.
type processTree struct {
	lock     *os.File
	watchdog *exec.Cmd
	lifeline io.WriteCloser // the watchdog's input, which ends when this process does
	group    int
}

// watchdogScript reads a process group's ID, and kills the group when its input
// ends. A shell runs it because "killall -9 handoffctl" would also kill a second
// process of this program.
const watchdogScript = `read -r group || exit; read -r _; kill -s KILL -- "-$group"`

// lockDescriptor is above those that a shell script can redirect, and so close.
const lockDescriptor = 10

// startTree starts cmd, unless processes of an earlier run hold the lock at lockPath.
func startTree(cmd *exec.Cmd, lockPath string) (*processTree, error) {
	lock, err := inheritableLock(lockPath)
	if err != nil {
		return nil, err
	}
	t := &processTree{lock: lock}
	if err := t.startWatchdog(); err != nil {
		lock.Close()
		return nil, fmt.Errorf("starting its watchdog: %w", err)
	}
	// In a session of its own, a signal reaches all that a shell script has started,
	// and a prompt for a password fails rather than hangs.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		t.close()
		return nil, err
	}
	t.group = cmd.Process.Pid
	fmt.Fprintln(t.lifeline, t.group) // if the watchdog misses this, the lock still holds
	return t, nil
}

// inheritableLock returns a locked file that every child inherits while it is
// open. Cmd.ExtraFiles would close the lower descriptors, which the user may
// have opened for the command.
func inheritableLock(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("a process of an earlier run still has %s open; if that is only a daemon, delete the file", path)
	}
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	descriptor, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD, lockDescriptor)
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return os.NewFile(uintptr(descriptor), path), nil
}

func (t *processTree) startWatchdog() (err error) {
	t.watchdog = exec.Command("/bin/sh", "-c", watchdogScript)
	t.watchdog.Env = []string{}                                 // so that no variable, such as TMOUT, steers the shell
	t.watchdog.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of a signal to this process's group
	t.lifeline, err = t.watchdog.StdinPipe()
	if err != nil {
		return err
	}
	return t.watchdog.Start()
}

func (t *processTree) terminate() { _ = unix.Kill(-t.group, unix.SIGTERM) }

func (t *processTree) kill() { _ = unix.Kill(-t.group, unix.SIGKILL) }

// detach lets the processes that are left live on, beside later runs. Unlocking
// takes the lock from all that have inherited it, which closing does not.
func (t *processTree) detach() { _ = unix.Flock(int(t.lock.Fd()), unix.LOCK_UN) }

func (t *processTree) close() {
	_ = t.watchdog.Process.Kill()
	_ = t.watchdog.Wait()
	t.lock.Close()
}
