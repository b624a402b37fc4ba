package endpoint

import (
	"encoding/binary"

	"golang.org/x/sys/windows"
)

// The class, size and state field of FILE_PIPE_LOCAL_INFORMATION.
const (
	pipeLocalInformation     = 24
	pipeLocalInformationSize = 40
	pipeStateOffset          = 32
	pipeConnected            = 3
)

// hasHungUp asks for the pipe's state, since a read would first give what the peer has left.
func (c *pipeConn) hasHungUp() bool {
	if c.closed.Load() {
		return true
	}
	info := make([]byte, pipeLocalInformationSize)
	err := windows.NtQueryInformationFile(c.pipe, new(windows.IO_STATUS_BLOCK), &info[0], pipeLocalInformationSize, pipeLocalInformation)
	return err == nil && binary.LittleEndian.Uint32(info[pipeStateOffset:]) != pipeConnected
}
