//go:build linux || darwin || freebsd

package files

import (
	"math"
	"syscall"
)

// DescriptorLimit returns how many files the process may have open.
func DescriptorLimit() uint64 { return softLimit(syscall.RLIMIT_NOFILE) }

// AddressSpaceLimit returns how many bytes the process may map, as `ulimit -v` sets it.
func AddressSpaceLimit() uint64 { return softLimit(syscall.RLIMIT_AS) }

func softLimit(resource int) uint64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(resource, &limit) != nil {
		return math.MaxUint64
	}
	return uint64(limit.Cur) //nolint:unconvert // it is signed on FreeBSD
}
