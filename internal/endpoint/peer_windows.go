package endpoint

import (
	"errors"
	"fmt"

	"golang.org/x/sys/windows"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/fault"
	"github.com/localhandoff/handoff/internal/files"
)

// admit returns the pipe as a connection if the process at its other end, which
// peerOf finds, runs as this user. Otherwise it closes the pipe.
//
// A process ID can be reused, so this is never the only check: a client has got
// past the pipe's access list, and a server's pipe has had its owner checked.
func admit(pipe windows.Handle, name string, peerOf func(windows.Handle, *uint32) error) (*Conn, error) {
	var pid uint32
	err := peerOf(pipe, &pid)
	if err == nil {
		err = checkPeer(pipe, pid)
	}
	if err != nil {
		windows.CloseHandle(pipe)
		// Opening a process that has exited gives ERROR_INVALID_PARAMETER.
		if isHangUp(err) || errors.Is(err, windows.ERROR_INVALID_PARAMETER) {
			err = errPeerGone
		}
		return nil, fmt.Errorf("identify the peer on %s: %w", name, fault.Classify(err))
	}
	conn, err := newPipeConn(pipe, name)
	if err != nil {
		windows.CloseHandle(pipe)
		return nil, fmt.Errorf("use %s: %w", name, err)
	}
	return &Conn{Conn: conn, PID: int(pid), hasHungUp: conn.hasHungUp}, nil
}

// ownUser is a variable so that a test, with one account, can be somebody else.
var ownUser = files.CurrentUser

func checkPeer(pipe windows.Handle, pid uint32) error {
	self, err := ownUser()
	if err != nil {
		return err
	}
	peer, err := userOfProcess(pid)
	switch {
	case errors.Is(err, windows.ERROR_ACCESS_DENIED):
		return checkPipe(pipe, self)
	case err != nil:
		return err
	case !peer.Equals(self):
		return fmt.Errorf("%w: it runs as user %s, and this process as user %s", handoff.ErrPermission, peer, self)
	}
	return nil
}

// checkPipe judges a peer whose process this one may not inspect. That is true of
// another user's process, but also of this user's if it is elevated and in another
// logon session.
//
// The pipe tells them apart, from either end. Another user cannot name this one
// as a pipe's owner, and needs a place on its access list both to connect and to
// serve a further instance.
func checkPipe(pipe windows.Handle, self *windows.SID) error {
	if !files.IsUserOnly(pipe, self) {
		return fmt.Errorf("%w: its process cannot be inspected, and the pipe is not private to user %s", handoff.ErrPermission, self)
	}
	return nil
}

func userOfProcess(pid uint32) (*windows.SID, error) {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return nil, err
	}
	defer windows.CloseHandle(process)
	var token windows.Token
	if err := windows.OpenProcessToken(process, windows.TOKEN_QUERY, &token); err != nil {
		return nil, err
	}
	defer token.Close()
	user, err := token.GetTokenUser()
	if err != nil {
		return nil, err
	}
	return user.User.Sid, nil
}
