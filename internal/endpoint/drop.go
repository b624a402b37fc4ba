package endpoint

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/files"
)

// MaxDropSize is the size of the largest drop file, in bytes.
const MaxDropSize = 32 << 20

const (
	dropFolder = "drop"
	opsSuffix  = ".ops"
	badSuffix  = ".bad"
	sumSize    = 16
)

// dropName matches OUTBOX-STAMP-SUM and a suffix. The widths and the case are
// fixed so that name order is stamp order.
var dropName = regexp.MustCompile(`^([0-9a-f]{32})-([0-9]{16})-([0-9a-f]{32})(\.ops|\.bad)$`)

// A DropFile is a file of operations that a sender left for the receiver.
type DropFile struct {
	Name   string   // within the drop folder
	Outbox [16]byte // that wrote it
	Stamp  uint64   // of its first operation
	Bad    bool     // the receiver has set it aside
	Size   int64    // in bytes; ParseDropName leaves it 0
}

// ParseDropName reads the name of a drop file, and reports whether it is one.
func ParseDropName(name string) (DropFile, bool) {
	parts := dropName.FindStringSubmatch(name)
	if parts == nil {
		return DropFile{}, false
	}
	f := DropFile{Name: name, Bad: parts[4] == badSuffix}
	// The pattern leaves neither conversion a way to fail.
	_, _ = hex.Decode(f.Outbox[:], []byte(parts[1]))
	f.Stamp, _ = strconv.ParseUint(parts[2], 10, 64)
	return f, true
}

// Matches reports whether content has the checksum that is in the file's name.
func (f DropFile) Matches(content io.Reader) (bool, error) {
	sum, err := checksum(content)
	parts := dropName.FindStringSubmatch(f.Name)
	return parts != nil && parts[3] == sum, err
}

func checksum(content io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, content)
	return hex.EncodeToString(hash.Sum(nil)[:sumSize]), err
}

func (e *Endpoint) dropDir() string { return filepath.Join(e.dir, dropFolder) }

// DropPath returns where a file is. It checks the name, so that no DropFile can lead out of the folder.
func (e *Endpoint) DropPath(f DropFile) (string, error) {
	if !dropName.MatchString(f.Name) {
		return "", fmt.Errorf("%q is not the name of a drop file", f.Name)
	}
	return filepath.Join(e.dropDir(), f.Name), nil
}

// PublishDrop durably leaves data, whose first operation has the given stamp,
// in the drop folder. The file appears whole or not at all.
func (e *Endpoint) PublishDrop(outbox [16]byte, stamp uint64, data []byte) (DropFile, error) {
	if len(data) > MaxDropSize {
		return DropFile{}, fmt.Errorf("a drop file of %d bytes is over the limit of %d", len(data), MaxDropSize)
	}
	sum, _ := checksum(bytes.NewReader(data)) // reading memory cannot fail
	name := fmt.Sprintf("%x-%016d-%s%s", outbox, stamp, sum, opsSuffix)
	f := DropFile{Name: name, Outbox: outbox, Stamp: stamp, Size: int64(len(data))}
	path, err := e.DropPath(f)
	if err != nil {
		return DropFile{}, err
	}
	dir, err := makeFolders(e.root, endpointsFolder, e.name, dropFolder)
	if err != nil {
		return DropFile{}, err
	}
	e.publishing.Lock()
	defer e.publishing.Unlock()
	// One process holds an outbox, so one temporary name serves, and what a crash
	// left is found without listing the folder.
	if err := files.Publish(filepath.Join(dir, fmt.Sprintf("%x.tmp", outbox)), path, data); err != nil {
		return DropFile{}, err
	}
	return f, nil
}

// OpenDrop checks a drop file and opens it at its start. The error matches
// fs.ErrNotExist if it is gone, [handoff.ErrPermission] if it is not a regular
// file of this user's, and [handoff.ErrDamaged] if its content cannot be trusted.
func (e *Endpoint) OpenDrop(f DropFile) (*os.File, error) {
	file, _, err := e.ReopenDrop(f, nil)
	return file, err
}

// ReopenDrop is [Endpoint.OpenDrop], and also describes the file. Given that description
// from an earlier call, it checks the content again only if the file has changed.
func (e *Endpoint) ReopenDrop(f DropFile, checked fs.FileInfo) (*os.File, fs.FileInfo, error) {
	path, err := e.DropPath(f)
	if err != nil {
		return nil, nil, err
	}
	file, err := files.OpenOwn(path)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !isUnchanged(checked, info) {
		err = verifyDrop(file, info, f)
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func isUnchanged(before, now fs.FileInfo) bool {
	return before != nil && os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

func verifyDrop(file *os.File, info fs.FileInfo, f DropFile) error {
	damaged := func(why string) error {
		return fmt.Errorf("drop file %s is %w: %s", file.Name(), handoff.ErrDamaged, why)
	}
	switch {
	case info.Size() > MaxDropSize:
		return damaged(fmt.Sprintf("its %d bytes are over the limit of %d", info.Size(), MaxDropSize))
	case files.WritableByOthers(file):
		// The checksum is no signature: who can write the file can make one to match.
		return damaged("other users can write to it")
	}
	if sound, err := f.Matches(io.LimitReader(file, MaxDropSize+1)); err != nil {
		return err
	} else if !sound {
		return damaged("it fails its checksum")
	}
	_, err := file.Seek(0, io.SeekStart)
	return err
}

// HasDrop reports whether the file is still there under that name.
func (e *Endpoint) HasDrop(f DropFile) bool {
	path, err := e.DropPath(f)
	if err == nil {
		_, err = files.StatOwn(path)
	}
	return err == nil
}

// RemoveDrops durably deletes drop files. One that is already gone is fine.
func (e *Endpoint) RemoveDrops(drops ...DropFile) error {
	var errs []error
	for _, f := range drops {
		path, err := e.DropPath(f)
		if err == nil {
			err = files.Remove(path)
		}
		errs = append(errs, err)
	}
	// The sync is due even if all were gone: whoever deleted them may not have synced.
	if err := files.SyncDir(e.dropDir()); !files.IsMissing(err) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// AsBad returns the file as it is named once it has been set aside.
func (f DropFile) AsBad() DropFile {
	f.Name = strings.TrimSuffix(f.Name, opsSuffix) + badSuffix
	f.Bad = true
	return f
}

// MarkBad durably sets a file aside, by renaming X.ops to X.bad. One that is
// already gone is fine.
func (e *Endpoint) MarkBad(f DropFile) error {
	path, err := e.DropPath(f)
	if err != nil || strings.HasSuffix(path, badSuffix) {
		return err
	}
	if err := files.Replace(path, filepath.Join(e.dropDir(), f.AsBad().Name)); !files.IsMissing(err) {
		return err
	}
	return nil
}
