//go:build !linux

package bolt

// ReleaseMemory leaves the mapped file's pages for the system to take back.
func (d *db) ReleaseMemory() {}
