//go:build wine

package testenv

import _ "unsafe" // for go:linkname

// Wine 8 lacks the way of deleting that Go tries first, and says so with an error
// that Go does not expect. This is Go's own switch for the older way. Reaching it
// needs -ldflags=-checklinkname=0.
//
//go:linkname deleteatFallback internal/syscall/windows.TestDeleteatFallback
var deleteatFallback bool

func init() { deleteatFallback = true }
