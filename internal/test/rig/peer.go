package rig

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/wire"
)

// A Peer is either end of a connection, driven frame by frame. Its methods end
// the test if anything unexpected happens.
type Peer struct {
	net.Conn
	Hello   *wire.Hello   // what it sent or got
	Welcome *wire.Welcome // what it got

	w  *World
	in *wire.Reader
}

func (w *World) peer(conn net.Conn) *Peer {
	w.T.Cleanup(func() { _ = conn.Close() })
	deadline, _ := w.Ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	return &Peer{Conn: conn, w: w, in: wire.NewReader(conn)}
}

// Hello returns the hello of the outbox with that number, or for 0 of a script with none.
func Hello(outbox byte, settled uint64) *wire.Hello {
	hello := &wire.Hello{Versions: []uint64{wire.Version}, From: From, To: To, Settled: settled}
	if outbox != 0 {
		hello.Outbox = bytes.Repeat([]byte{outbox}, 16)
	}
	return hello
}

// Op returns a [Write] of the line.
func Op(id, line string, stamp, after uint64) *wire.Op {
	payload, err := wire.Marshal(line, wire.MaxPayload)
	if err != nil {
		panic(err)
	}
	return &wire.Op{ID: id, Kind: Write.Name(), Payload: payload, Stamp: stamp, After: after}
}

// Dial connects to the receiver, and sends nothing.
func (w *World) Dial() *Peer {
	w.T.Helper()
	conn, err := w.Endpoint().Dial(w.Ctx)
	w.Must(err)
	return w.peer(conn)
}

// Connect dials, sends hello and reads the welcome.
func (w *World) Connect(hello *wire.Hello) *Peer {
	w.T.Helper()
	p := w.Dial()
	p.Send(hello)
	p.Hello, p.Welcome = hello, Next[*wire.Welcome](p)
	return p
}

// Send writes the messages in one piece.
func (p *Peer) Send(messages ...wire.Message) {
	p.w.T.Helper()
	p.w.Must(wire.Write(p, messages...))
}

// Message reads the next message.
func (p *Peer) Message() (wire.Message, error) { return p.in.Read(wire.MaxFrame) }

// Next reads a message of type M. It passes over settles, unless M is one.
func Next[M wire.Message](p *Peer) M {
	p.w.T.Helper()
	for {
		m, err := p.Message()
		p.w.Must(err)
		if wanted, ok := m.(M); ok {
			return wanted
		}
		if _, settle := m.(*wire.Settle); !settle {
			p.w.T.Fatalf("got %s %+v; want %T", m.Type(), m, *new(M))
		}
	}
}

// Want reads a result, which must be as [Describe] gives want.
func (p *Peer) Want(want string) *wire.Result {
	p.w.T.Helper()
	result := Next[*wire.Result](p)
	if got := Describe(result); got != want {
		p.w.T.Fatalf("%s got %q (%s); want %q", result.ID, got, result.Message, want)
	}
	return result
}

// Ask is [Peer.Send] and [Peer.Want].
func (p *Peer) Ask(request wire.Message, want string) *wire.Result {
	p.w.T.Helper()
	p.Send(request)
	return p.Want(want)
}

// AskUntil sends a request again for as long as the answer is retry.
func (p *Peer) AskUntil(request wire.Message) *wire.Result {
	p.w.T.Helper()
	for {
		p.Send(request)
		result := Next[*wire.Result](p)
		if result.Status != wire.Retry {
			return result
		}
		time.Sleep(time.Duration(result.Wait) * time.Millisecond)
	}
}

// Describe gives a result's status, its code and whether it is a replay, as in
// "rejected stale replayed".
func Describe(result *wire.Result) string {
	text := string(result.Status)
	if result.Code != "" {
		text += " " + result.Code
	}
	if result.Replayed {
		text += " replayed"
	}
	return text
}

// A Fake stands in for the receiver.
type Fake struct {
	w        *World
	listener *endpoint.Listener
	close    func()
}

// Fake takes the receiver's name, and listens.
func (w *World) Fake() *Fake {
	w.T.Helper()
	e := w.Endpoint()
	lock, err := e.Lock()
	w.Must(err)
	listener, err := e.Listen()
	w.Must(err)
	f := &Fake{w, listener, sync.OnceFunc(func() {
		_ = listener.Close()
		_ = lock.Close()
	})}
	context.AfterFunc(w.Ctx, f.close) // so that Accept does not wait for ever
	w.T.Cleanup(f.close)
	return f
}

// Close gives up the name.
func (f *Fake) Close() { f.close() }

// Next returns the next connection, and neither reads nor writes.
func (f *Fake) Next() *Peer {
	f.w.T.Helper()
	conn, err := f.listener.Accept()
	f.w.Must(err)
	return f.w.peer(conn)
}

// Accept returns the next connection that says hello, after it has sent a
// welcome with the given changes.
func (f *Fake) Accept(edits ...func(*wire.Welcome)) *Peer {
	f.w.T.Helper()
	for {
		p := f.Next()
		m, err := p.Message()
		if err != nil {
			continue // a sender dials and hangs up after it has left a file
		}
		p.Hello = m.(*wire.Hello)
		welcome := &wire.Welcome{Version: wire.Version, Name: To, Retention: 86400}
		for _, edit := range edits {
			edit(welcome)
		}
		p.Send(welcome)
		return p
	}
}

// Drop leaves a file of operations for the receiver.
func (w *World) Drop(hello *wire.Hello, ops ...*wire.Op) endpoint.DropFile {
	w.T.Helper()
	var data bytes.Buffer
	w.Must(wire.Write(&data, hello))
	for _, op := range ops {
		w.Must(wire.Write(&data, op))
	}
	f, err := w.Endpoint().PublishDrop([16]byte(hello.Outbox), ops[0].Stamp, data.Bytes())
	w.Must(err)
	return f
}

// Drops lists the drop folder.
func (w *World) Drops() []endpoint.DropFile {
	w.T.Helper()
	files, err := w.Endpoint().Drops()
	w.Must(err)
	return files
}

// ReadDrop returns what a drop file holds.
func (w *World) ReadDrop(f endpoint.DropFile) (hello *wire.Hello, ops []*wire.Op) {
	w.T.Helper()
	file, err := w.Endpoint().OpenDrop(f)
	w.Must(err)
	defer file.Close()
	for in := wire.NewReader(file); ; {
		m, err := in.Read(wire.MaxFrame)
		if errors.Is(err, io.EOF) {
			return hello, ops
		}
		w.Must(err)
		if hello == nil {
			hello = m.(*wire.Hello)
		} else {
			ops = append(ops, m.(*wire.Op))
		}
	}
}
