package link

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

// linked runs a test on a simulated clock, so that it can wait out the real limits.
func linked(t *testing.T, test func(t *testing.T, l *Link, peer net.Conn, end func())) {
	synctest.Test(t, func(t *testing.T) {
		ctx, end := context.WithCancel(t.Context())
		defer end()
		conn, peer := net.Pipe()
		l := New(ctx, conn)
		defer l.Close(nil)
		test(t, l, peer, end)
	})
}

func wantTimeout(t *testing.T, after time.Duration, call func() error) {
	t.Helper()
	start := time.Now()
	err := call()
	fault, _ := errors.AsType[*wire.Error](err)
	if !errors.Is(err, os.ErrDeadlineExceeded) && (fault == nil || fault.Code != wire.Timeout) || time.Since(start) != after {
		t.Fatalf("got %v after %v; want a time-out after %v", err, time.Since(start), after)
	}
}

func readNext(l *Link) error {
	_, err := l.Size()
	if err == nil {
		_, err = l.Read()
	}
	return err
}

// F10
func TestAGreetingMustComeSoon(t *testing.T) {
	linked(t, func(t *testing.T, l *Link, _ net.Conn, _ func()) {
		wantTimeout(t, wire.HelloTimeout, func() error { _, err := l.Greeting(wire.MaxHello); return err })
	})
}

// F10
func TestAConnectionMayIdleOnlyBetweenFrames(t *testing.T) {
	for _, start := range []string{"\x00\x00", "\x00\x00\x00\x09\xa1"} {
		linked(t, func(t *testing.T, l *Link, peer net.Conn, _ func()) {
			go func() {
				_ = wire.Write(peer, &wire.Settle{})
				time.Sleep(1000 * time.Hour)
				_ = wire.Write(peer, &wire.Settle{})
				_, _ = io.WriteString(peer, start)
			}()
			_, err := l.Greeting(wire.MaxHello)
			testenv.Must(t, errors.Join(err, readNext(l)))
			wantTimeout(t, wire.FrameTimeout, func() error { return readNext(l) })
		})
	}
}

func TestADeafPeerHoldsUpAWriteForALimitedTime(t *testing.T) {
	linked(t, func(t *testing.T, l *Link, _ net.Conn, end func()) {
		send := func() error { return l.Send(&wire.Settle{}) }
		wantTimeout(t, wire.FrameTimeout, send)
		time.AfterFunc(time.Second, end)
		wantTimeout(t, time.Second+closingWriteTimeout, send)
		wantTimeout(t, closingWriteTimeout, send)
	})
}

func TestAllowExtendsAWriteThatIsUnderWay(t *testing.T) {
	linked(t, func(t *testing.T, l *Link, _ net.Conn, _ func()) {
		time.AfterFunc(time.Second, func() { l.ExtendWrite(time.Minute) })
		wantTimeout(t, time.Second+time.Minute, func() error { return l.Send(&wire.Settle{}) })
	})
}

// F9
func TestCloseTellsThePeerOnlyOfAProtocolError(t *testing.T) {
	for _, cause := range []error{errors.Join(wire.Errorf(wire.BadFrame, "no")), errors.New("private")} {
		linked(t, func(t *testing.T, l *Link, peer net.Conn, _ func()) {
			go l.Close(cause)
			m, _ := wire.NewReader(peer).Read(wire.MaxFrame)
			if _, told := errors.AsType[*wire.Error](cause); told != (m != nil) {
				t.Fatalf("after %v the peer got %v", cause, m)
			}
		})
	}
}
