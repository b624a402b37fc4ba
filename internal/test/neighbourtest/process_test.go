package neighbourtest

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

const patience = time.Minute

// An app says how to start children: as whom, and in what environment.
type app struct {
	t       *testing.T
	program string
	root    string // "" for the default
	env     []string
	user    *syscall.SysProcAttr
}

// newApp has a root that is not made yet, in a folder short enough for a socket.
func newApp(t *testing.T) app {
	t.Helper()
	program, err := os.Executable()
	testenv.Must(t, err)
	return app{t: t, program: program, root: filepath.Join(shortDir(t), "root")}
}

func shortDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(shortParent, "n")
	testenv.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// path returns a path in the receiver's endpoint folder.
func (a app) path(name string) string { return filepath.Join(a.root, "endpoints", receiverName, name) }

type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	input io.WriteCloser
	ended chan struct{}

	mu     sync.Mutex
	output strings.Builder
}

// prepare starts a child, which waits for release.
func (a app) prepare(args ...string) *process {
	a.t.Helper()
	p := &process{t: a.t, cmd: exec.Command(a.program, args...), ended: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), childMark+"=1", "HANDOFF_DIR="+a.root, "GORACE=atexit_sleep_ms=0")
	p.cmd.Env = append(p.cmd.Env, a.env...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = p, p, a.user
	p.cmd.Dir = filepath.Dir(a.program)
	var err error
	p.input, err = p.cmd.StdinPipe()
	testenv.Must(a.t, err)
	testenv.Must(a.t, p.cmd.Start())
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait()
	}()
	a.t.Cleanup(func() {
		p.kill()
		if a.t.Failed() {
			a.t.Logf("%v said:\n%s", args, p.said())
		}
	})
	return p
}

func (a app) start(args ...string) *process {
	a.t.Helper()
	p := a.prepare(args...)
	release(p)
	return p
}

// run runs a child to a successful end.
func (a app) run(args ...string) *process {
	a.t.Helper()
	p := a.start(args...)
	p.wantExit(0)
	return p
}

func (a app) serve() *process {
	a.t.Helper()
	p := a.start("receive")
	p.await("ready\n")
	return p
}

// send sends a word, and checks the journal that comes back.
func (a app) send(word, journal string) {
	a.t.Helper()
	a.run("send", word).await("journal " + journal + "\n")
}

// release lets children that are all loaded and waiting go at once.
func release(children ...*process) {
	for _, p := range children {
		p.await("waiting\n")
	}
	for _, p := range children {
		_, err := p.input.Write([]byte{1})
		testenv.Must(p.t, err)
	}
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

func (p *process) said() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// await waits until the child has said each of the texts.
func (p *process) await(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		testenv.Eventually(p.t, "a child says "+text, func() bool { return p.hasEnded() || strings.Contains(p.said(), text) })
		if !strings.Contains(p.said(), text) {
			p.t.Fatalf("%v ended without saying %q", p.cmd.Args[1:], text)
		}
	}
}

func (p *process) wantExit(code int) {
	p.t.Helper()
	testenv.Eventually(p.t, "a child exits", p.hasEnded)
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%v exited with %d, want %d", p.cmd.Args[1:], got, code)
	}
}

func (p *process) stop() {
	p.t.Helper()
	p.input.Close()
	p.wantExit(0)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}
