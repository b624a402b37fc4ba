//go:build !unix

package conformance

import (
	"io/fs"
	"os/exec"
)

func isolate(cmd *exec.Cmd) (kill func()) {
	return func() { _ = cmd.Process.Kill() }
}

// isPrivate has nothing to go by where files have no modes.
func isPrivate(fs.FileMode) bool { return true }
