//go:build faults && linux

package reliability

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/sender"
)

// S6: when the device refuses a commit's meta page, Linux goes on showing that page
// and never writes it. An injected EIO cannot show this, since it leaves the page dirty.
func TestReopeningIsSafeAfterTheDeviceHasFailedASync(t *testing.T) {
	t.Parallel()
	backing := newTmpfs(t, 24)
	d := newDisk(t)
	d.image = filepath.Join(backing.dir, "image")
	d.format(16)
	w := worldAt(t, shortTempDir(t))
	path := filepath.Join(d.dir, "outbox.db")
	open := func() *sender.Sender { return w.Sender(func(c *sender.Config) { c.Path = path }) }

	// A connected sender commits nothing but what it is given.
	fake, s := w.Fake(), open()
	fake.Accept()
	w.Enqueue(s, "first")
	testenv.Eventually(t, "the sender is connected", func() bool { return s.Status().Connected })
	d.unback(path, nextMetaPage(t, path))
	free := backing.fill()
	_, err := sender.Enqueue(w.Ctx, s, rig.Write, "second", sender.WithID("second"))
	if !errors.As(err, new(*handoff.UncertainError)) {
		t.Fatalf("the failed sync gave %v", err)
	}
	_ = s.Close()
	free()

	s = open()
	if _, err := s.Get("second"); err != nil {
		t.Fatalf("the commit is not even visible, so the test shows nothing: %v", err)
	}
	w.Enqueue(s, "second", sender.WithID("second"))
	d.shutDown()
	_ = s.Close()
	d.remount()

	if _, err := open().Get("second"); err != nil {
		t.Fatalf("after Enqueue had returned nil: %v", err)
	}
}

// nextMetaPage returns the offset of the older of a bbolt file's two meta pages.
func nextMetaPage(t *testing.T, path string) int {
	const pageSizeAt, commitAt = 24, 64
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	order := binary.NativeEndian
	second := int(order.Uint32(data[pageSizeAt:]))
	if order.Uint64(data[commitAt:]) < order.Uint64(data[second+commitAt:]) {
		return 0
	}
	return second
}

// unback gives the image room for every block but the one at an offset in a file.
// While the image's own disk is full, the device then fails writes to that block alone.
func (d *disk) unback(path string, offset int) {
	const blockSize, findBlock = 4096, 1 // FIBMAP
	file, err := os.Open(path)
	testenv.Must(d.t, err)
	defer file.Close()
	block := int32(offset / blockSize)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), findBlock, uintptr(unsafe.Pointer(&block))); errno != 0 || block == 0 {
		d.t.Fatalf("finding a block of %s: %v", path, errno)
	}
	image, err := os.OpenFile(d.image, os.O_RDWR, 0)
	testenv.Must(d.t, err)
	defer image.Close()
	info, err := image.Stat()
	testenv.Must(d.t, err)
	testenv.Must(d.t, unix.Fallocate(int(image.Fd()), 0, 0, info.Size()))
	testenv.Must(d.t, unix.Fallocate(int(image.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(block)*blockSize, blockSize))
}
