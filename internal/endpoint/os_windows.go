package endpoint

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/files"
)

func defaultRoot() (dir string, err error) {
	if dir = os.Getenv("LOCALAPPDATA"); dir == "" {
		dir, err = windows.KnownFolderPath(windows.FOLDERID_LocalAppData, windows.KF_FLAG_DEFAULT)
	}
	return filepath.Join(dir, "handoff"), err
}

// admit returns the pipe as a connection if the process at its other end, which
// peerOf finds, runs as this user. Otherwise it closes the pipe.
//
// A process ID can be reused, so this is never the only check: a client has got
// past the pipe's access list, and a server's pipe has had its owner checked.
func admit(pipe windows.Handle, name string, peerOf func(windows.Handle, *uint32) error) (*Conn, error) {
	var pid uint32
	err := peerOf(pipe, &pid)
	if err == nil {
		err = checkProcess(pid)
	}
	if err != nil {
		windows.CloseHandle(pipe)
		// Opening a process that has exited gives ERROR_INVALID_PARAMETER.
		if isHangUp(err) || errors.Is(err, windows.ERROR_INVALID_PARAMETER) {
			err = errPeerGone
		}
		return nil, fmt.Errorf("identify the peer on %s: %w", name, files.Classify(err))
	}
	conn, err := newPipeConn(pipe, name)
	if err != nil {
		windows.CloseHandle(pipe)
		return nil, fmt.Errorf("use %s: %w", name, err)
	}
	return &Conn{Conn: conn, PID: int(pid)}, nil
}

// ownUser is a variable so that a test, with one account, can be somebody else.
var ownUser = files.CurrentUser

func checkProcess(pid uint32) error {
	self, err := ownUser()
	if err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process)
	var token windows.Token
	if err := windows.OpenProcessToken(process, windows.TOKEN_QUERY, &token); err != nil {
		return err
	}
	defer token.Close()
	peer, err := token.GetTokenUser()
	if err != nil {
		return err
	}
	if !peer.User.Sid.Equals(self) {
		return fmt.Errorf("%w: it runs as user %s, and this process as user %s", handoff.ErrPermission, peer.User.Sid, self)
	}
	return nil
}
