//go:build unix

package conformance

import (
	"io/fs"
	"os/exec"
	"syscall"
)

// isolate returns a function that kills cmd together with its children, since
// an adapter is often behind a script.
func isolate(cmd *exec.Cmd) (kill func()) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

// isPrivate leaves sockets out: their folder guards them.
func isPrivate(mode fs.FileMode) bool {
	return mode&^fs.ModeSetgid == fs.ModeDir|0o700 || mode == 0o600 || mode&fs.ModeSocket != 0
}
