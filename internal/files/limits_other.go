//go:build !linux && !darwin && !freebsd

package files

import "math"

// DescriptorLimit returns the largest number, since the system sets no limit.
func DescriptorLimit() uint64 { return math.MaxUint64 }

// AddressSpaceLimit returns the largest number, since the system sets no limit.
func AddressSpaceLimit() uint64 { return math.MaxUint64 }
