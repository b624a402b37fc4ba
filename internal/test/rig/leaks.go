package rig

import (
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// WantNoGoroutines fails the test if a goroutine is still in the library's code.
// It allows time for those that have only to return. No other test may be running.
func WantNoGoroutines(t testing.TB) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		dump := make([]byte, 4<<20)
		stacks := strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n")
		stacks = slices.DeleteFunc(stacks, func(stack string) bool {
			return !strings.Contains(stack, "localhandoff/handoff/") || strings.Contains(stack, "testing.tRunner")
		})
		if len(stacks) == 0 {
			return
		}
		// Well below the shortest of the library's own time-outs, which could end a leak.
		if time.Since(start) > 3*time.Second {
			t.Fatalf("%d goroutines are left:\n%s", len(stacks), strings.Join(stacks, "\n\n"))
		}
	}
}
