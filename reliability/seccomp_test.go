//go:build faults && linux

package reliability

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A syncPlan is what becomes of a child's calls of fsync and fdatasync. The
// child applies it to itself with a seccomp filter. That counts over the whole
// process, where strace counts for each thread.
type syncPlan struct {
	Off       bool   // each reports success and does nothing
	At        int    // this one, counting from 1, is not carried out, and instead
	EIO       bool   // fails, or else the process dies
	AfterOpen bool   // the count starts once Open has returned
	From      string // and at the first sync of a file whose name ends in this
}

var opened atomic.Bool

// The kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	heldCall struct {
		id   uint64
		_    [24]byte
		args [6]uint64
	}
	verdict struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
)

func (p syncPlan) install() {
	switch {
	case p.Off:
		filterSyncs(unix.SECCOMP_RET_ERRNO, 0) // an errno of 0 is success
	case p.At > 0:
		go p.supervise(filterSyncs(unix.SECCOMP_RET_USER_NOTIF, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER))
	}
}

func filterSyncs(action uint32, flags uintptr) (listener uintptr) {
	const jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: jumpIfEqual, K: unix.SYS_FSYNC, Jt: 2},
		{Code: jumpIfEqual, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: action},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	flags |= unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		panic(fmt.Errorf("installing a seccomp filter: %w", errno))
	}
	return listener
}

// supervise decides each sync, and reports the fault and every sync after it.
func (p syncPlan) supervise(listener uintptr) {
	// A signal can withdraw a call at any point. It is then made again.
	ioctl := func(request uintptr, arg unsafe.Pointer) bool {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, request, uintptr(arg))
		if errno != 0 && errno != unix.EINTR && errno != unix.ENOENT {
			panic(errno)
		}
		return errno == 0
	}
	for done := 0; ; {
		var call heldCall
		if !ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call)) {
			continue
		}
		path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", call.args[0]))
		counts := done > 0 || (!p.AfterOpen || opened.Load()) && strings.HasSuffix(path, p.From)
		v := verdict{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		if counts && done+1 == p.At {
			say("fault", path)
			if !p.EIO {
				check(unix.Kill(os.Getpid(), unix.SIGKILL))
			}
			v.errno, v.flags = -int32(unix.EIO), 0
		} else if done >= p.At {
			say("sync", path)
		}
		if ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&v)) && counts {
			done++
		}
	}
}
