//go:build !linux

package files

import "io/fs"

func isQuicklyFound(string, fs.FileInfo) bool { return false }
