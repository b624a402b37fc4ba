//go:build unix

package script

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives the command a session of its own. So a signal reaches all that a
// shell script has started, and a prompt for a password fails rather than hangs.
func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

func terminate(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGTERM) }

func kill(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
