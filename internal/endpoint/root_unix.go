//go:build linux || darwin || freebsd

package endpoint

import (
	"os"
	"path/filepath"
)

// defaultRoot ignores XDG_STATE_HOME: two apps often see different values of
// it, and would miss each other.
func defaultRoot() (string, error) {
	home, err := os.UserHomeDir()
	return filepath.Join(home, stateFolder, "handoff"), err
}
