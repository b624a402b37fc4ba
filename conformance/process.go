package conformance

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/localhandoff/handoff/conformance/internal/control"
)

// A process is one launch of the adapter.
type process struct {
	requests io.Writer
	replies  chan control.Reply
	events   chan control.Reply
	ended    chan struct{} // closed when its output ends or stops making sense
	why      string        // set before that
	kill     func()        // returns once it is dead
}

// spawn launches the adapter and asks it to start, without waiting for the reply.
func (t *trial) spawn(data string) *process {
	cmd := exec.Command(t.config.Command[0], t.config.Command[1:]...)
	// A TMPDIR of its own catches what a killed process leaves, and shows that the root does not depend on it.
	cmd.Env = append(os.Environ(), "HANDOFF_DIR="+t.root, "TMPDIR="+t.folder("t"))
	cmd.Stderr = &t.stderr
	cmd.WaitDelay = time.Second
	kill := isolate(cmd)
	in, err := cmd.StdinPipe()
	t.ok(err)
	out, err := cmd.StdoutPipe()
	t.ok(err)
	t.ok(cmd.Start())
	p := &process{requests: in, replies: make(chan control.Reply, 1), events: make(chan control.Reply, 64), ended: make(chan struct{})}
	p.kill = sync.OnceFunc(func() {
		kill()
		_ = cmd.Wait() // its status says only that it was killed
	})
	t.cleanup(p.kill)
	go func() {
		p.why = p.listen(out)
		close(p.ended)
	}()
	start := control.Request{Do: "start", Role: string(t.config.Role), Name: receiverName, Data: data, OffsetMS: t.offset.Milliseconds()}
	if t.config.Role == Sender {
		start.Name, start.To = senderName, receiverName
	}
	t.request(p, start)
	return p
}

func (p *process) listen(out io.Reader) (why string) {
	lines := bufio.NewScanner(out)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var line control.Reply
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
			return fmt.Sprintf("the adapter printed %.200q, which is no reply: %v", lines.Bytes(), err)
		}
		queue := p.replies
		if line.Event != "" {
			queue = p.events
		}
		select {
		case queue <- line:
		default:
			return fmt.Sprintf("the adapter printed %.200q unasked", lines.Bytes())
		}
	}
	if err := lines.Err(); err != nil {
		return "the adapter's output could not be read: " + err.Error()
	}
	return "the adapter exited"
}

func (t *trial) request(p *process, r control.Request) {
	line := must(json.Marshal(r))
	if r.Do != "result" { // polled, so it would crowd out the rest
		t.log("ask %.200s", line)
	}
	_, _ = p.requests.Write(append(line, '\n')) // a dead adapter shows when its reply is awaited
}

// reply gives an error reply if the process has ended.
func (t *trial) reply(p *process) control.Reply {
	select {
	case r := <-p.replies:
		return r
	case <-p.ended:
		if len(p.replies) > 0 {
			return <-p.replies
		}
		return control.Reply{Error: p.why}
	case <-t.ctx.Done():
		t.timedOut("", "the adapter's reply")
		return control.Reply{}
	}
}

// attempt makes a request that may be refused.
func (t *trial) attempt(r control.Request) control.Reply {
	t.request(t.adapter, r)
	return t.reply(t.adapter)
}

func (t *trial) do(rules string, r control.Request) control.Reply {
	reply := t.attempt(r)
	t.check(rules, reply.Error == "", "%q failed: %s", r.Do, reply.Error)
	return reply
}

// start launches the implementation, and skips the case if it needs more than
// the adapter claims.
func (t *trial) start() {
	t.adapter = t.spawn(t.data)
	reply := t.reply(t.adapter)
	t.check("", reply.Error == "", `"start" failed: %s`, reply.Error)
	t.check("", t.config.Role == Receiver || reply.Profile == "outbox" || reply.Profile == "plain",
		`the profile is %q, and must be "outbox" or "plain"`, reply.Profile)
	t.claims = append(reply.Features, reply.Profile)
	for _, feature := range t.config.Require {
		t.check("", t.claimed(feature), "the adapter does not claim %q", feature)
	}
	if t.needs != "" && !t.claimed(t.needs) {
		t.skip("needs " + t.needs)
	}
}

func (t *trial) alive(rules string) {
	if t.adapter == nil {
		return
	}
	select {
	case <-t.adapter.ended:
		t.fail(rules, "%s", t.adapter.why)
	default:
	}
}

// kill fails the case if the implementation had died already.
func (t *trial) kill() {
	t.alive("")
	t.log("kill")
	t.adapter.kill()
	t.adapter = nil
	t.unlisten() // or the dead process's connections would still be accepted
}

func (t *trial) restart() {
	t.kill()
	t.start()
}

// quit closes the implementation in the orderly way.
func (t *trial) quit() {
	t.do("", control.Request{Do: "close"})
	select {
	case <-t.adapter.ended:
	case <-t.ctx.Done():
		t.timedOut("", `the adapter to exit after "close"`)
	}
	t.adapter.kill()
	t.adapter = nil
	t.unlisten()
}

func (t *trial) setClock(offset time.Duration) {
	t.offset = offset
	t.do("", control.Request{Do: "clock", OffsetMS: offset.Milliseconds()})
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (w *tail) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.text = append(w.text, p...)
	w.text = w.text[max(0, len(w.text)-4<<10):]
	return len(p), nil
}

func (w *tail) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return string(w.text)
}
