package testenv

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless err matches target and its text holds mention.
func WantError(t testing.TB, err, target error, mention string) {
	t.Helper()
	if !errors.Is(err, target) || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got error %v; want %q, mentioning %s", err, target, mention)
	}
}

// Eventually polls until done returns true. Its limit is far beyond what a
// loaded machine needs, so reaching it means that the thing never happens.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
