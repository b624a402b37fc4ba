package bolt

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/fault"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// onSmallDisk returns a folder on a disk of a few MiB, which the test may fill.
func onSmallDisk(t *testing.T) (dir string, fill func() (free func())) {
	disk := os.Getenv("HANDOFF_SMALL_DISK")
	if disk == "" {
		t.Skip("HANDOFF_SMALL_DISK names no disk that may be filled")
	}
	dir, err := os.MkdirTemp(disk, "")
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, os.RemoveAll(dir)) })
	return dir, func() func() {
		ballast, err := os.Create(filepath.Join(dir, "ballast"))
		testenv.Must(t, err)
		defer ballast.Close()
		for written := 0; err == nil && written < 64<<20; written += 4096 {
			_, err = ballast.Write(make([]byte, 4096))
		}
		if !fault.IsDiskFull(err) {
			t.Fatalf("filling the disk gave %v", err)
		}
		return func() { testenv.Must(t, os.Remove(ballast.Name())) }
	}
}

// bbolt gives up its mapping before it finds that the file cannot grow.
func TestAFullDiskDoesNotStopTheStore(t *testing.T) {
	dir, fill := onSmallDisk(t)
	o := ownFile(t)
	o.Path = filepath.Join(dir, "store.db")
	s := openStore(t, o)
	s.mustPut("before", nil)
	free := fill()
	var readers sync.WaitGroup
	writing := make(chan struct{})
	readers.Go(func() {
		for {
			select {
			case <-writing:
				return
			default:
			}
			// Wine needs room even to open the file again.
			if err := s.read(doingNothing); err != nil && !errors.Is(err, handoff.ErrDiskFull) {
				t.Errorf("a reader got %v", err)
				return
			}
		}
	})
	for range 20 {
		err := s.write(putting("big", make([]byte, 1<<20)))
		if !errors.Is(err, handoff.ErrDiskFull) || errors.Is(err, store.ErrUncertain) {
			t.Errorf("got %v", err)
		}
	}
	close(writing)
	readers.Wait()
	free()
	if s.rowAt("before") == nil {
		t.Fatal("a row was lost")
	}
	s.mustPut("after", make([]byte, 1<<20))
	if s.rowAt("after") == nil || s.rowAt("big") != nil {
		t.Fatal("the wrong rows were committed")
	}
}

func TestAFullDiskUnderTheAppsDatabaseIsNoUncertainty(t *testing.T) {
	dir, fill := onSmallDisk(t)
	o := ownFile(t)
	o.Path = filepath.Join(dir, "app.db")
	s := openStore(t, inAppsDB(t, o, nil))
	fill()
	err := s.write(putting("big", make([]byte, 1<<20)))
	testenv.WantError(t, err, handoff.ErrDiskFull, "opened again")
	if errors.Is(err, store.ErrUncertain) || !errors.Is(err, handoff.ErrStopped) {
		t.Fatalf("got %v", err)
	}
}

// openAsScanner opens a file as a virus scanner may, sharing only what share says.
func openAsScanner(path string, share uint32) (release func(), err error) {
	h, err := windows.CreateFile(windows.StringToUTF16Ptr(path), windows.GENERIC_READ, share, nil, windows.OPEN_EXISTING, 0, 0)
	return func() { windows.CloseHandle(h) }, err
}

func TestOpenOutlastsAScannerOfTheFile(t *testing.T) {
	for _, share := range []uint32{0, windows.FILE_SHARE_READ} {
		o := ownFile(t)
		testenv.Must(t, openError(t, o))
		release, err := openAsScanner(o.Path, share)
		testenv.Must(t, err)
		time.AfterFunc(300*time.Millisecond, release)
		testenv.Must(t, openError(t, o))
	}
}

func TestAScannerOfTheNewFileOnlyPutsCompactingOff(t *testing.T) {
	t.Parallel()
	s := openWasteful(t, ownFile(t))
	released := make(chan func(), 1)
	go func() {
		for t.Context().Err() == nil {
			if release, err := openAsScanner(s.Path()+newSuffix, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE); err == nil {
				released <- release
				return
			}
		}
	}()
	if err := s.db.Compact(); err == nil {
		t.Skip("the scanner came too late")
	}
	s.mustPut("later", nil)
	release := <-released
	release()
	testenv.Must(t, s.db.Compact())
	if s.fileSize() > minWaste {
		t.Fatal("the file has not shrunk")
	}
	if len(s.rowAt("kept")) != keptSize || s.rowAt("later") == nil {
		t.Fatal("a row was lost")
	}
}
