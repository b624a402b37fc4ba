//go:build !windows

package files

import "syscall"

var shortageErrors = []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS}
