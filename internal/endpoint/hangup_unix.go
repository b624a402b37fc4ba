//go:build linux || darwin || freebsd

package endpoint

import (
	"errors"
	"syscall"
)

// hasHungUp writes nothing, which fails only if nobody is left to read.
func hasHungUp(socket syscall.RawConn) bool {
	var err error
	if socket.Control(func(fd uintptr) { _, err = syscall.Write(int(fd), nil) }) != nil {
		return true
	}
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ENOTCONN) || errors.Is(err, syscall.ECONNRESET)
}
