//go:build !windows

package fault

import "syscall"

var diskFullErrors = []error{syscall.ENOSPC, syscall.EDQUOT}

var shortageErrors = []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS}
