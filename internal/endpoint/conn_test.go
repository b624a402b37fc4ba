//go:build linux || darwin || freebsd || windows

package endpoint

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// background runs f on a goroutine, and returns a function that waits for its error.
// It gives f a moment to block, though no test depends on that to pass.
func background(t *testing.T, f func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	time.Sleep(20 * time.Millisecond)
	return func() error {
		t.Helper()
		select {
		case err := <-done:
			return err
		case <-time.After(time.Minute):
			t.Fatal("the call never returned")
			return nil
		}
	}
}

func readOne(c *Conn) error {
	_, err := c.Read(make([]byte, 1))
	return err
}

// overfill writes more than the buffers hold.
func overfill(c *Conn) error {
	_, err := c.Write(make([]byte, 16<<20))
	return err
}

func TestReadsAndWritesOverlap(t *testing.T) {
	dialled, accepted := connect(t, listen(t, newRoot(t)))
	sent := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	got := make([]byte, len(sent))
	for _, wait := range []func() error{
		background(t, func() error { _, err := io.ReadFull(dialled, got); return err }),
		background(t, func() error { _, err := io.CopyN(accepted, accepted, int64(len(sent))); return err }),
		background(t, func() error { _, err := dialled.Write(sent); return err }),
	} {
		testenv.Must(t, wait())
	}
	if !bytes.Equal(got, sent) {
		t.Fatal("the echo differs")
	}
}

func TestPeerProcess(t *testing.T) {
	dialled, accepted := connect(t, listen(t, newRoot(t)))
	want := 0
	if systemTellsPID {
		want = os.Getpid()
	}
	if dialled.PID != want || accepted.PID != want {
		t.Fatalf("got %d and %d, want %d", dialled.PID, accepted.PID, want)
	}
}

// eachEnd runs a test once from each end of a connection.
func eachEnd(t *testing.T, test func(t *testing.T, near, far *Conn)) {
	s := listen(t, newRoot(t))
	t.Run("dialled", func(t *testing.T) {
		dialled, accepted := connect(t, s)
		test(t, dialled, accepted)
	})
	t.Run("accepted", func(t *testing.T) {
		dialled, accepted := connect(t, s)
		test(t, accepted, dialled)
	})
}

func TestDeadlines(t *testing.T) {
	eachEnd(t, func(t *testing.T, near, far *Conn) {
		wait := background(t, func() error { return readOne(near) })
		testenv.Must(t, near.SetReadDeadline(time.Now()))
		err := wait()
		testenv.WantError(t, err, os.ErrDeadlineExceeded, "")
		if netErr, ok := errors.AsType[net.Error](err); !ok || !netErr.Timeout() {
			t.Errorf("%v is not a net.Error that timed out", err)
		}

		testenv.Must(t, near.SetDeadline(time.Time{}))
		_, err = far.Write([]byte{1})
		testenv.Must(t, err)
		testenv.Must(t, readOne(near))

		testenv.Must(t, near.SetWriteDeadline(time.Now().Add(50*time.Millisecond)))
		testenv.WantError(t, background(t, func() error { return overfill(near) })(), os.ErrDeadlineExceeded, "")
	})
}

func TestCloseUnblocks(t *testing.T) {
	eachEnd(t, func(t *testing.T, near, _ *Conn) {
		reading := background(t, func() error { return readOne(near) })
		writing := background(t, func() error { return overfill(near) })
		testenv.Must(t, near.Close())
		testenv.WantError(t, reading(), net.ErrClosed, "")
		testenv.WantError(t, writing(), net.ErrClosed, "")
		testenv.WantError(t, readOne(near), net.ErrClosed, "")
	})
}

func TestLastWordsAreDelivered(t *testing.T) {
	eachEnd(t, func(t *testing.T, near, far *Conn) {
		for _, text := range []string{"good", "", "bye"} {
			_, err := near.Write([]byte(text))
			testenv.Must(t, err)
		}
		testenv.Must(t, near.Close())
		if got, err := io.ReadAll(far); string(got) != "goodbye" || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
		if overfill(far) == nil {
			t.Fatal("wrote to a peer that has gone")
		}
	})
}

// A sender announces a drop file by dialling and hanging up.
func TestAcceptSeesAPeerThatHasLeft(t *testing.T) {
	s := listen(t, newRoot(t))
	conn, err := s.Dial(t.Context())
	testenv.Must(t, err)
	conn.Close()
	conn, err = s.Accept()
	testenv.Must(t, err)
	defer conn.Close()
	testenv.WantError(t, readOne(conn), io.EOF, "")
	connect(t, s)
}

func TestCloseEndsAccept(t *testing.T) {
	s := listen(t, newRoot(t))
	dialled, accepted := connect(t, s)
	accept := func() error { _, err := s.Accept(); return err }
	first, second := background(t, accept), background(t, accept)
	testenv.Must(t, s.Close())
	for _, err := range []error{first(), second(), accept(), s.Repair()} {
		testenv.WantError(t, err, net.ErrClosed, "")
	}
	testenv.Must(t, s.Close())

	_, err := dialled.Write([]byte{1})
	testenv.Must(t, err)
	testenv.Must(t, readOne(accepted))
}

// A pipe has one instance waiting, so on Windows most of these find it busy.
func TestCrowdGetsThrough(t *testing.T) {
	const crowd = 32
	s := listen(t, newRoot(t))
	errs := make(chan error, crowd)
	for range crowd {
		go func() {
			conn, err := s.Dial(t.Context())
			if err == nil {
				err = readOne(conn)
				conn.Close()
			}
			errs <- err
		}()
	}
	go func() {
		for conn, err := s.Accept(); err == nil; conn, err = s.Accept() {
			_, _ = conn.Write([]byte{1})
			_ = readOne(conn)
			conn.Close()
		}
	}()
	for range crowd {
		testenv.Must(t, <-errs)
	}
}

func TestAHangUpIsSeenBehindUnreadBytes(t *testing.T) {
	eachEnd(t, func(t *testing.T, near, far *Conn) {
		_, err := far.Write([]byte("unread"))
		testenv.Must(t, err)
		if socket, canHalfClose := far.Conn.(*net.UnixConn); canHalfClose {
			testenv.Must(t, socket.CloseWrite())
		}
		if near.HasHungUp() {
			t.Fatal("the peer can still read")
		}
		testenv.Must(t, far.Close())
		testenv.Eventually(t, "the hang-up is seen", near.HasHungUp)
		testenv.Must(t, readOne(near))
	})
}
