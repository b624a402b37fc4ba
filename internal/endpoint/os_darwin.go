package endpoint

import "golang.org/x/sys/unix"

const stateFolder = "Library/Application Support"

func peerOf(fd int) (uid uint32, pid int, err error) {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, 0, err
	}
	// The process is only for information, and is unknown once the peer hangs up.
	if pid, err = unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID); err != nil {
		pid = 0
	}
	return cred.Uid, pid, nil
}
