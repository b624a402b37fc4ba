//go:build faults && linux

package reliability

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// A disk is a filesystem that the test has made, and removes when it ends.
type disk struct {
	t       *testing.T
	dir     string
	image   string
	device  *os.File // the loop device, which detaches itself once this is closed and it is unmounted
	mounted bool
}

func newDisk(t *testing.T) *disk {
	testenv.RequireRoot(t)
	home := shortTempDir(t)
	d := &disk{t: t, dir: filepath.Join(home, "m"), image: filepath.Join(home, "image")}
	testenv.Must(t, os.Mkdir(d.dir, 0o700))
	t.Cleanup(func() {
		if d.mounted {
			if err := unix.Unmount(d.dir, unix.MNT_DETACH); err != nil {
				t.Errorf("unmounting %s: %v", d.dir, err)
			}
		}
		if d.device != nil {
			d.device.Close()
		}
	})
	return d
}

func newTmpfs(t *testing.T, megabytes int) *disk {
	d := newDisk(t)
	if err := unix.Mount("tmpfs", d.dir, "tmpfs", 0, fmt.Sprintf("size=%dm,mode=0700", megabytes)); err != nil {
		testenv.Unavailable(t, "cannot mount a tmpfs: %v", err)
	}
	d.mounted = true
	return d
}

func newExt4(t *testing.T, megabytes int) *disk {
	d := newDisk(t)
	d.format(megabytes)
	return d
}

// format makes the image an ext4, and mounts it.
func (d *disk) format(megabytes int) {
	t := d.t
	out, err := exec.Command("mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0,lazy_journal_init=1", d.image, fmt.Sprint(megabytes, "M")).CombinedOutput()
	if err != nil {
		testenv.Unavailable(t, "mkfs.ext4: %v: %s", err, out)
	}
	if err := d.attach(); err != nil {
		testenv.Unavailable(t, "cannot attach a loop device: %v", err)
	}
	d.mount()
}

func (d *disk) attach() error {
	out, err := exec.Command("losetup", "--find", "--show", d.image).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	name := strings.TrimSpace(string(out))
	d.device, err = os.Open(name)
	// While the device is open this only marks it, so that it goes even if the test is killed.
	return errors.Join(err, exec.Command("losetup", "--detach", name).Run())
}

func (d *disk) mount() {
	d.t.Helper()
	testenv.Must(d.t, unix.Mount(d.device.Name(), d.dir, "ext4", 0, ""))
	d.mounted = true
}

// cut kills the victims, and loses all that has not reached the device. The
// victims are doomed first, since no program outlives a real cut to act on an error.
func (d *disk) cut(victims ...*process) {
	d.t.Helper()
	d.shutDown(victims...)
	d.remount()
}

func (d *disk) shutDown(victims ...*process) {
	d.t.Helper()
	top, err := os.Open(d.dir)
	testenv.Must(d.t, err)
	defer top.Close()
	d.requireOwn(top)
	for _, p := range victims {
		p.doom()
	}
	const shutDown = 0x8004587d // EXT4_IOC_SHUTDOWN
	withoutFlush := uint32(2)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, top.Fd(), shutDown, uintptr(unsafe.Pointer(&withoutFlush))); errno != 0 {
		d.t.Fatalf("shutting down %s: %v", d.dir, errno)
	}
	top.Close()
	for _, p := range victims {
		p.kill()
	}
}

func (d *disk) remount() {
	d.t.Helper()
	// A child that another test is starting holds this process's descriptors for a moment.
	testenv.Eventually(d.t, "the disk is unmounted", func() bool { return unix.Unmount(d.dir, 0) == nil })
	d.mounted = false
	d.mount()
}

// requireOwn ends the test unless f is on the loop device that holds this disk's
// image. The shutdown would stop any filesystem that it is given.
func (d *disk) requireOwn(f *os.File) {
	d.t.Helper()
	var file, device, image unix.Stat_t
	loop, err := unix.IoctlLoopGetStatus64(int(d.device.Fd()))
	testenv.Must(d.t, errors.Join(err, unix.Fstat(int(f.Fd()), &file), unix.Fstat(int(d.device.Fd()), &device), unix.Stat(d.image, &image)))
	if file.Dev != device.Rdev || loop.Inode != image.Ino || loop.Device != image.Dev {
		d.t.Fatalf("%s is not on the test's own loop device", f.Name())
	}
}

// fill takes all free space, and returns the function that gives it back.
func (d *disk) fill() (free func()) {
	d.t.Helper()
	f, err := os.CreateTemp(d.dir, "ballast")
	testenv.Must(d.t, err)
	defer f.Close()
	for _, step := range []int{1 << 20, 4096, 4096} {
		for err = nil; err == nil; {
			_, err = f.Write(make([]byte, step))
		}
		if !errors.Is(err, unix.ENOSPC) {
			d.t.Fatal(err)
		}
		testenv.Must(d.t, f.Sync()) // ext4 gives back what it had reserved beyond the need
	}
	return func() { testenv.Must(d.t, os.Remove(f.Name())) }
}

// shortTempDir is for roots: t.TempDir's long names would push the socket out of them.
func shortTempDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "handoff")
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, os.RemoveAll(dir)) })
	return dir
}
