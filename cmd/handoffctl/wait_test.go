package main

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/wire"
)

// fakeShop listens as "shop" in a new root, which it returns. It never reads its
// drop folder. It sends what reply returns for each message, and hangs up on an error.
func fakeShop(t *testing.T, reply func(wire.Message) ([]wire.Message, error)) (root string) {
	root = t.TempDir()
	place, err := endpoint.New(root, "shop")
	testenv.Must(t, err)
	lock, err := place.Lock()
	testenv.Must(t, err)
	listener, err := place.Listen()
	testenv.Must(t, err)
	converse := func(conn net.Conn) {
		defer conn.Close()
		for in := wire.NewReader(conn); ; {
			m, err := in.Read(wire.MaxFrame)
			if err != nil {
				return
			}
			replies, err := reply(m)
			if err != nil || len(replies) > 0 && wire.Write(conn, replies...) != nil {
				return
			}
		}
	}
	var tasks sync.WaitGroup
	tasks.Go(func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil {
				tasks.Go(func() { converse(conn) })
			}
		}
	})
	t.Cleanup(func() {
		listener.Close()
		tasks.Wait()
		lock.Close()
	})
	return root
}

// shopThatAnswers gives status to every lookup, and leaves operations to answer.
func shopThatAnswers(t *testing.T, status wire.Status, answer func(*wire.Op) ([]wire.Message, error)) (root string) {
	return fakeShop(t, func(m wire.Message) ([]wire.Message, error) {
		switch m := m.(type) {
		case *wire.Hello:
			return []wire.Message{&wire.Welcome{Version: wire.Version, Name: "shop", Retention: 86400, Kinds: []string{"add"}}}, nil
		case *wire.Lookup:
			return []wire.Message{&wire.Result{ID: m.ID, Status: status}}, nil
		case *wire.Op:
			return answer(m)
		}
		return nil, nil
	})
}

func TestSendResendsUntilItIsAnswered(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lookup wire.Status
		fault  error // nil ignores the operation, and keeps the connection
	}{
		"dropped before it arrived": {wire.Unknown, net.ErrClosed},
		"dropped while it ran":      {wire.InProgress, net.ErrClosed},
		"drop file lost":            {wire.Unknown, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var copies atomic.Int32
			root := shopThatAnswers(t, c.lookup, func(op *wire.Op) ([]wire.Message, error) {
				if copies.Add(1) <= 5 {
					return nil, c.fault
				}
				return []wire.Message{&wire.Result{ID: op.ID, Status: wire.Accepted}}, nil
			})
			ctl(t, root, 0, "send", "shop", "add", "--wait", "1m")
		})
	}
}

func TestSendDoesNotResendWhatWasPutOff(t *testing.T) {
	t.Parallel()
	var copies atomic.Int32
	root := shopThatAnswers(t, wire.Unknown, func(op *wire.Op) ([]wire.Message, error) {
		copies.Add(1)
		return []wire.Message{&wire.Result{ID: op.ID, Status: wire.Retry, Wait: 60_000}}, nil
	})
	ctl(t, root, exitPending, "send", "shop", "add", "--wait", "3s")
	// On a loaded machine the first turn may end before the reply.
	if n := copies.Load(); n > 2 {
		t.Errorf("it was sent %d times", n)
	}
}

func TestSendAsksASilentReceiverNothingMoreOnceTheTimeIsUp(t *testing.T) {
	t.Parallel()
	var looks atomic.Int32
	root := fakeShop(t, func(m wire.Message) ([]wire.Message, error) {
		if hello, ok := m.(*wire.Hello); ok && hello.Outbox == nil {
			looks.Add(1)
		}
		return nil, nil
	})
	ctl(t, root, exitPending, "send", "shop", "add", "--wait", "2s")
	if n := looks.Load(); n > 1 {
		t.Errorf("it asked %d times, though the first question used up its time", n)
	}
}
