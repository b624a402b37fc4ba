//go:build linux || darwin || freebsd || windows

package endpoint

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

var outbox = [16]byte{0xab, 15: 1}

func publish(t *testing.T, e *Endpoint, stamp uint64, text string) (f DropFile, path string) {
	t.Helper()
	f, err := e.PublishDrop(outbox, stamp, []byte(text))
	testenv.Must(t, err)
	return f, filepath.Join(e.Dir(), "drop", f.Name)
}

func wantDrops(t *testing.T, e *Endpoint, want ...DropFile) {
	t.Helper()
	if got, err := e.Drops(); !slices.Equal(got, want) || err != nil {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func TestDropNames(t *testing.T) {
	const name = "ab000000000000000000000000000001-0000000000000042-ba7816bf8f01cfea414140de5dae2223.ops"
	f, _ := publish(t, newEndpoint(t, newRoot(t)), 42, "abc")
	want := DropFile{Name: name, Outbox: outbox, Stamp: 42, Size: 3}
	if f != want {
		t.Errorf("published %+v", f)
	}
	want.Size = 0
	if got, ok := ParseDropName(name); got != want || !ok {
		t.Errorf("parsed %+v", got)
	}
	for _, bad := range []string{"", name[1:], name + "\n", name + ".tmp", "../" + name, strings.ToUpper(name), strings.Replace(name, "42", "4a", 1)} {
		if _, ok := ParseDropName(bad); ok {
			t.Errorf("parsed %q", bad)
		}
	}
}

func TestDropLife(t *testing.T) {
	e := newEndpoint(t, newRoot(t))
	second, _ := publish(t, e, 10, "second")
	first, path := publish(t, e, 9, "first")
	testenv.Must(t, os.WriteFile(path+".txt", nil, 0o600))
	testenv.Must(t, os.Mkdir(strings.Replace(path, "0009-", "0008-", 1), 0o700))
	wantDrops(t, e, first, second)

	// The sender may delete, and the receiver set aside, a file that is being read.
	for f, text := range map[DropFile]string{first: "first", second: "second"} {
		file, err := e.OpenDrop(f)
		testenv.Must(t, err)
		defer file.Close()
		if got, err := io.ReadAll(file); string(got) != text || err != nil || !e.HasDrop(f) {
			t.Fatalf("read %q, %v", got, err)
		}
	}
	for range 2 {
		testenv.Must(t, e.MarkBad(second))
		testenv.Must(t, e.RemoveDrops(first))
	}
	bad := second
	bad.Name, bad.Bad = strings.TrimSuffix(second.Name, ".ops")+".bad", true
	testenv.Must(t, e.MarkBad(bad))
	wantDrops(t, e, bad)
	if e.HasDrop(first) || e.HasDrop(second) {
		t.Error("a file is still there under its old name")
	}
	_, err := e.OpenDrop(first)
	testenv.WantError(t, err, fs.ErrNotExist, path)
	testenv.Must(t, e.RemoveDrops(first, bad))
	wantDrops(t, e)
}

func TestRemoveDropsWithoutAFolder(t *testing.T) {
	f, _ := publish(t, newEndpoint(t, newRoot(t)), 1, "x")
	root := newRoot(t)
	testenv.Must(t, newEndpoint(t, root).RemoveDrops(f))
	wantMissing(t, root)
}

func TestDropFileCannotNameAnotherPath(t *testing.T) {
	s := listen(t, newRoot(t))
	publish(t, s.Endpoint, 1, "x")
	f := DropFile{Name: "../address"}
	if _, err := s.OpenDrop(f); err == nil || s.HasDrop(f) || s.MarkBad(f) == nil || s.RemoveDrops(f) == nil {
		t.Error("a name outside the folder was used")
	}
	connect(t, s)
}

func TestDamagedDrop(t *testing.T) {
	e := newEndpoint(t, newRoot(t))
	f, path := publish(t, e, 1, "content")
	for _, text := range []string{"", "conten", "Content", "content+"} {
		testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := e.OpenDrop(f)
		testenv.WantError(t, err, handoff.ErrDamaged, path)
	}
}

func TestDropLimits(t *testing.T) {
	e := newEndpoint(t, newRoot(t))
	data := make([]byte, MaxDropSize+1)
	if _, err := e.PublishDrop(outbox, 1, data); err == nil {
		t.Error("published a file over the limit")
	}
	if _, err := e.PublishDrop(outbox, 1e16, nil); err == nil {
		t.Error("published a stamp of 17 digits")
	}
	f, path := publish(t, e, 1<<53-1, string(data[1:]))
	wantDrops(t, e, f)
	file, err := e.OpenDrop(f)
	testenv.Must(t, err)
	file.Close()

	// One byte more is refused, though its checksum is right.
	sum := sha256.Sum256(data)
	f.Name = fmt.Sprintf("%x-%016d-%x.ops", outbox, 1, sum[:16])
	testenv.Must(t, os.Truncate(path, MaxDropSize+1))
	testenv.Must(t, os.Rename(path, filepath.Join(e.dropDir(), f.Name)))
	_, err = e.OpenDrop(f)
	testenv.WantError(t, err, handoff.ErrDamaged, "limit")
}

func TestPublishClearsOnlyItsOwnLeftovers(t *testing.T) {
	e := newEndpoint(t, newRoot(t))
	first, _ := publish(t, e, 1, "x")
	own := filepath.Join(e.dropDir(), fmt.Sprintf("%x.tmp", outbox))
	other := filepath.Join(e.dropDir(), fmt.Sprintf("%x.tmp", [16]byte{2}))
	for _, path := range []string{own, other} {
		testenv.Must(t, os.WriteFile(path, []byte("half"), 0o600))
	}
	second, _ := publish(t, e, 2, "y")
	wantDrops(t, e, first, second)
	wantMissing(t, own)
	testenv.Must(t, os.Remove(other))
}

func TestReopeningChecksAFileOnlyIfItHasChanged(t *testing.T) {
	e := newEndpoint(t, newRoot(t))
	f, path := publish(t, e, 1, "good")
	reopen := func(checked fs.FileInfo) (fs.FileInfo, error) {
		file, info, err := e.ReopenDrop(f, checked)
		if err == nil {
			err = file.Close()
		}
		return info, err
	}
	checked, err := reopen(nil)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(path, []byte("evil"), 0o600))

	testenv.Must(t, os.Chtimes(path, time.Time{}, checked.ModTime()))
	if _, err := reopen(checked); err != nil {
		t.Fatalf("a file that looks unchanged was read again: %v", err)
	}
	testenv.Must(t, os.Chtimes(path, time.Time{}, checked.ModTime().Add(time.Second)))
	_, err = reopen(checked)
	testenv.WantError(t, err, handoff.ErrDamaged, "checksum")
}
