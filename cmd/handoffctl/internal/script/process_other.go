//go:build !linux && !darwin && !freebsd && !windows

package script

import (
	"errors"
	"os/exec"
)

// A processTree is never started here, since Handoff does not support this system.
type processTree struct{}

func startTree(*exec.Cmd, string) (*processTree, error) { return nil, errors.ErrUnsupported }

func (*processTree) terminate() {}
func (*processTree) kill()      {}
func (*processTree) detach()    {}
func (*processTree) close()     {}
