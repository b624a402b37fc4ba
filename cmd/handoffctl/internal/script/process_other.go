//go:build !unix

package script

import (
	"os"
	"os/exec"
)

func isolate(*exec.Cmd) {}

// terminate has no signal to send. The command shares the console, and so gets its Ctrl-C.
func terminate(*os.Process) {}

func kill(p *os.Process) { _ = p.Kill() }
