package endpoint

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

func defaultRoot() (dir string, err error) {
	dir = os.Getenv("LOCALAPPDATA")
	if dir == "" {
		dir, err = windows.KnownFolderPath(windows.FOLDERID_LocalAppData, windows.KF_FLAG_DEFAULT)
	}
	return filepath.Join(dir, "handoff"), err
}
