package loadtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
	"github.com/localhandoff/handoff/wire"
)

func wantStoreOutOfMemory(w *rig.World) {
	w.Eventually("the store's pages are not resident", func() bool {
		maps, err := os.ReadFile("/proc/self/smaps")
		w.Must(err)
		_, mapping, _ := strings.Cut(string(maps), w.InboxPath())
		_, resident, _ := strings.Cut(mapping, "\nRss:")
		var kib int
		w.Must(rig.ErrOf(fmt.Sscan(resident, &kib)))
		return kib < 1024
	})
}

// setLimit lowers one of the process's limits, until the returned function is called.
func setLimit(w *rig.World, resource int, value uint64) (restore func()) {
	var old syscall.Rlimit
	w.Must(syscall.Getrlimit(resource, &old))
	w.Must(syscall.Setrlimit(resource, &syscall.Rlimit{Cur: value, Max: old.Max}))
	return func() { w.Must(syscall.Setrlimit(resource, &old)) }
}

func named(i int) func(*sender.Config) {
	return func(c *sender.Config) { c.Name = fmt.Sprint("sender", i) }
}

// places is the cap on the connections of a receiver that has 256 descriptors.
const places = 64

// serveWithFewDescriptors lifts the limit again, since the senders are in this process too.
func serveWithFewDescriptors(w *rig.World, r *receiver.Receiver) {
	defer setLimit(w, syscall.RLIMIT_NOFILE, 256)()
	w.Serve(r)
	w.Must(w.Connect(rig.Hello(0, 0)).Close())
}

// F10
func TestAtTheCapAnIdleConnectionIsToldToMakeRoom(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	open := handleDialogs(w, r)
	serveWithFewDescriptors(w, r)
	inDialog := w.Connect(rig.Hello(1, 0))
	inDialog.Send(ofKind(dialog, chain("a", 1, 1, 0))[0])
	open.await(1)
	var idle []*rig.Peer
	for range places - 1 {
		idle = append(idle, w.Connect(rig.Hello(0, 0)))
	}
	idle[0].Ask(&wire.Lookup{ID: "none"}, "unknown")

	w.Connect(rig.Hello(0, 0)).Ask(rig.Op("b", "b", 0, 0), "accepted")
	if told := rig.Next[*wire.Error](idle[1]); told.Code != wire.Busy {
		t.Fatalf("the longest idle was told %v", told)
	}
	for _, p := range slices.Delete(idle, 1, 2) {
		p.Ask(&wire.Lookup{ID: "none"}, "unknown")
	}
	open.Open()
	inDialog.Want("accepted")
}

// F10
func TestAtTheCapBusyConnectionsTakeTurnsWithANewOne(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	receiver.Handle(r, slow, func(*receiver.Tx, string) (uint64, error) {
		time.Sleep(20 * time.Millisecond)
		return 0, nil
	})
	serveWithFewDescriptors(w, r)
	for i := range places { // each has work for longer than the test may take
		w.Must(rig.ErrOf(w.Connect(rig.Hello(byte(i+1), 0)).Write(framesOf(w, ofKind(slow, chain(fmt.Sprint(i), 1, 200, 0))))))
	}
	w.Connect(rig.Hello(0, 0)).Ask(rig.Op("new", "new", 0, 0), "accepted")
}

func TestMoreSendersThanPlacesAreAllServed(t *testing.T) {
	w := rig.New(t)
	r := w.Receiver()
	serveWithFewDescriptors(w, r)
	var senders []*sender.Sender
	for i := range places + 20 {
		senders = append(senders, w.Sender(named(i)))
	}
	for _, s := range senders {
		w.Enqueue(s, "x")
	}
	for _, s := range senders {
		w.Must(s.Flush(w.Ctx))
	}
	w.WantJournal(r, slices.Repeat([]string{"x"}, len(senders))...)
}

func TestWaitingDropFilesHoldNoDescriptors(t *testing.T) {
	descriptors := func() int {
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open)
	}
	const outboxes = 40
	w := rig.New(t)
	r := w.Receiver()
	open := handleDialogs(w, r)
	defer open.Open()
	for i := range outboxes {
		place(w, byte(i+1), ".ops", ofKind(dialog, chain(fmt.Sprint(i), 1, 1, 0)))
	}
	before := descriptors()
	w.Serve(r)
	open.await(outboxes)
	if more := descriptors() - before; more > 2 {
		t.Errorf("%d more descriptors are open", more)
	}
}

// The receiver sleeps until something changes, so only its watcher can tell it.
func TestAnIdleReceiverPutsItsSocketBack(t *testing.T) {
	w := rig.New(t)
	w.Start()
	w.Connect(rig.Hello(0, 0)).Ask(rig.Op("a", "a", 0, 0), "accepted")
	<-w.Soon().Done()
	address, err := os.ReadFile(w.Endpoint().Dir() + "/address")
	w.Must(err)
	w.Must(os.Remove(strings.TrimSpace(string(address))))
	w.Eventually("it can be reached", func() bool {
		conn, err := w.Endpoint().Dial(w.Ctx)
		return err == nil && conn.Close() == nil
	})
}

func TestStoresOpenUnderALimitOnAddressSpace(t *testing.T) {
	const inChild = "HANDOFF_TEST_LIMITED"
	w := rig.New(t)
	if os.Getenv(inChild) == "" {
		if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			t.Skip("the race detector needs terabytes of address space")
		}
		child := exec.CommandContext(w.Ctx, "sh", "-c", `ulimit -v 2000000 && exec "$0" "$1"`, os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	r := w.Start()
	for i := range 5 {
		w.WantLine(w.Enqueue(w.Sender(named(i)), strings.Repeat("x", 5*mib)), uint64(i+1))
	}

	w.Must(errors.Join(r.Close(), os.Truncate(w.InboxPath(), 2000<<20)))
	_, err := receiver.Open(w.Ctx, w.ReceiverConfig())
	if !errors.Is(err, syscall.ENOMEM) || !strings.Contains(err.Error(), "ulimit -v") {
		t.Fatalf("a store that cannot fit gave %v", err)
	}
}
