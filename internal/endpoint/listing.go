package endpoint

import (
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/files"
)

// A Listing is one look at the drop folder.
type Listing struct {
	// Files are the drop files, good and bad, in name order. They are only this user's
	// regular files with well-formed names.
	Files []DropFile
	// Names counts all that is in the folder, and so is what the look has cost.
	Names int
	// Changed says that the folder changed meanwhile. A file that was being replaced
	// may then be missing, in both its versions.
	Changed bool
}

// Drops returns the files of [Endpoint.ListDrops].
func (e *Endpoint) Drops() ([]DropFile, error) {
	listing, err := e.ListDrops()
	return listing.Files, err
}

// ListDrops lists the files of all outboxes. It creates nothing.
func (e *Endpoint) ListDrops() (Listing, error) { return e.list("") }

// ListDropsOf lists the files of one.
func (e *Endpoint) ListDropsOf(outbox [16]byte) (Listing, error) {
	return e.list(hex.EncodeToString(outbox[:]))
}

func (e *Endpoint) list(prefix string) (Listing, error) {
	before := e.dropDirModified()
	entries, err := readDir(e.dropDir())
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{Names: len(entries), Changed: !e.dropDirModified().Equal(before)}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		f, ok := ParseDropName(entry.Name())
		if !ok {
			continue
		}
		info, err := files.StatOwn(filepath.Join(e.dropDir(), f.Name))
		switch {
		case files.IsMissing(err):
			listing.Changed = true
		case errors.Is(err, handoff.ErrPermission):
		case err != nil:
			return Listing{}, err
		default:
			f.Size = info.Size()
			listing.Files = append(listing.Files, f)
		}
	}
	return listing, nil
}

func (e *Endpoint) dropDirModified() time.Time {
	info, err := os.Stat(e.dropDir())
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
