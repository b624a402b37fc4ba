//go:build faults && linux

package reliability

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

// A process is a running child, and what it has reported.
type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	input io.WriteCloser
	done  chan struct{}

	mu      sync.Mutex
	reports map[string][]string // by topic
}

// spawn starts a child. If take is not nil, it gets each report first, and may consume it.
func spawn(t *testing.T, r role, take func(topic, text string) bool) *process {
	t.Helper()
	text, err := json.Marshal(r)
	testenv.Must(t, err)
	self, err := os.Executable()
	testenv.Must(t, err)
	p := &process{t: t, cmd: exec.Command(self), done: make(chan struct{}), reports: map[string][]string{}}
	var crash bytes.Buffer
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), roleVariable+"="+string(text)), &crash
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.input, err = p.cmd.StdinPipe()
	testenv.Must(t, err)
	output, err := p.cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, p.cmd.Start())
	go func() {
		defer close(p.done)
		for in := bufio.NewReader(output); ; {
			line, err := in.ReadString('\n')
			if err != nil { // a line that death cut short was never reported
				break
			}
			if topic, text, _ := strings.Cut(strings.TrimSpace(line), " "); take == nil || !take(topic, text) {
				p.mu.Lock()
				p.reports[topic] = append(p.reports[topic], text)
				p.mu.Unlock()
			}
		}
		_ = p.cmd.Wait()
		if crash.Len() > 0 {
			t.Errorf("a child crashed: %s", &crash)
		}
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() && len(p.said("error"))+len(p.said("log")) > 0 {
			t.Logf("a child said: %.600q %.600q", p.said("error"), p.said("log")[:min(3, len(p.said("log")))])
		}
	})
	return p
}

func (p *process) said(topic string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.reports[topic])
}

// mentioned reports whether one report on the topic holds all the words.
func (p *process) mentioned(topic string, words ...string) bool {
	return slices.ContainsFunc(p.said(topic), func(text string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	})
}

func (p *process) await(topic string, words ...string) *process {
	p.t.Helper()
	testenv.Eventually(p.t, fmt.Sprintf("a child reports %s %q", topic, words), func() bool { return p.ended() || p.mentioned(topic, words...) })
	if !p.mentioned(topic, words...) {
		p.t.Fatalf("a child ended before it reported %s %q", topic, words)
	}
	return p
}

func (p *process) command(words ...any) { fmt.Fprintln(p.input, words...) }

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// doom sends SIGKILL, and does not wait for a sync that is under way.
func (p *process) doom() { _ = p.cmd.Process.Kill() }

func (p *process) kill() {
	p.doom()
	<-p.done
}

// stop has the child close the library and exit.
func (p *process) stop() {
	p.t.Helper()
	p.input.Close()
	testenv.Eventually(p.t, "a child exits", p.ended)
}

// proc returns the number after label in one of the child's files under /proc.
func (p *process) proc(file, label string) (n int) {
	p.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file))
	testenv.Must(p.t, err)
	_, rest, _ := strings.Cut(string(text), label)
	_, err = fmt.Sscan(rest, &n)
	testenv.Must(p.t, err)
	return n
}

func (p *process) peakMiB() int { return p.proc("status", "VmHWM:") >> 10 }

func (p *process) cpu() time.Duration {
	p.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	testenv.Must(p.t, err)
	var user, system int // in hundredths of a second
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(text[bytes.LastIndexByte(text, ')'):]))[12:14], " "), &user, &system)
	testenv.Must(p.t, err)
	return time.Duration(user+system) * 10 * time.Millisecond
}

// wantCalm fails if a child spins. Processor time, unlike elapsed time, does not grow with load.
func wantCalm(t *testing.T, children ...*process) {
	t.Helper()
	const watch = 2 * time.Second
	spent, lines := make([]time.Duration, len(children)), make([]int, len(children))
	for i, p := range children {
		spent[i], lines[i] = p.cpu(), len(p.said("log"))
	}
	time.Sleep(watch)
	for i, p := range children {
		spent, lines := p.cpu()-spent[i], len(p.said("log"))-lines[i]
		t.Logf("in %v a child used %v of processor time and logged %d lines", watch, spent, lines)
		if spent > watch/10 || lines > 50 {
			t.Error("it spins")
		}
	}
}

// A use is what a child holds after a garbage collection.
type use struct{ bytes, goroutines, descriptors int }

func (p *process) measure() (u use) {
	p.t.Helper()
	before := len(p.said("use"))
	p.command("measure")
	testenv.Eventually(p.t, "a child measures itself", func() bool { return len(p.said("use")) > before })
	_, err := fmt.Sscan(p.said("use")[before], &u.bytes, &u.goroutines, &u.descriptors)
	testenv.Must(p.t, err)
	return u
}
