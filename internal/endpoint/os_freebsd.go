package endpoint

import "golang.org/x/sys/unix"

const stateFolder = ".local/state"

// peerOf gives no process, because x/sys does not expose that field.
func peerOf(fd int) (uid uint32, pid int, err error) {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, 0, err
	}
	return cred.Uid, 0, nil
}
