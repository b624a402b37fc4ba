//go:build !linux

package loadtest

import "github.com/localhandoff/handoff/internal/test/rig"

// wantStoreOutOfMemory checks nothing, since only Linux is asked to drop the mapped pages.
func wantStoreOutOfMemory(*rig.World) {}
