//go:build !windows

package receiver_test

import "syscall"

var shortages = []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOSPC}
