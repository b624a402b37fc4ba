//go:build !linux && !darwin && !freebsd && !windows

package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
)

func unsupported(path string) error {
	return fmt.Errorf("cannot use %s: Handoff is not supported on %s: %w", path, runtime.GOOS, errors.ErrUnsupported)
}

func isNotDir(error) bool                      { return false }
func writableByOthers(*os.File) bool           { return true }
func clearOwnDir(string)                       {}
func lock(path string) (Held, error)           { return nil, unsupported(path) }
func mkdir(path string) error                  { return unsupported(path) }
func checkDirOwner(path string) error          { return unsupported(path) }
func tighten(path string) error                { return unsupported(path) }
func syncDir(path string) error                { return unsupported(path) }
func rename(path, _ string) error              { return unsupported(path) }
func remove(path string) error                 { return unsupported(path) }
func create(path string) (*os.File, error)     { return nil, unsupported(path) }
func openOwn(path string) (*os.File, error)    { return nil, unsupported(path) }
func statOwn(path string) (fs.FileInfo, error) { return nil, unsupported(path) }

func open(path string, _ int, _ os.FileMode) (*os.File, error) { return nil, unsupported(path) }
