package files

import (
	"io/fs"
	"os"
)

// IsGone reports whether the file that info describes is known to be no longer at
// path. An error such as a lack of memory says nothing about that.
func IsGone(path string, info fs.FileInfo) bool {
	if isQuicklyFound(path, info) {
		return false
	}
	now, err := os.Stat(path)
	return IsMissing(err) || err == nil && !os.SameFile(now, info)
}
