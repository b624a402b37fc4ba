// Package testenv is what tests need from the machine that they run on.
//
// A test package that also runs under Wine imports it, if only for its effect:
// with the build tag "wine" it makes [os.RemoveAll], and so t.TempDir, work there.
package testenv

import (
	"os"
	"testing"
)

// PageSize is the size of the pages in a new bbolt file.
var PageSize = os.Getpagesize()

// RequireRoot skips the test unless it runs as root. See [Unavailable].
func RequireRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Unavailable(t, "this test needs root")
	}
}

// Unavailable skips a test for want of a privilege or a tool. With
// HANDOFF_REQUIRE_ROOT=1 it fails the test instead, so that CI cannot pass by skipping.
func Unavailable(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("HANDOFF_REQUIRE_ROOT") == "1" {
		t.Fatalf("HANDOFF_REQUIRE_ROOT forbids this skip: "+format, args...)
	}
	t.Skipf(format, args...)
}
