// Package exampletest runs an example as real processes, for its test.
package exampletest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/localhandoff/handoff/internal/test/testenv"
)

const childVariable = "HANDOFF_EXAMPLE_CHILD"

// Main is the body of a TestMain. It makes the test binary run main when [Start] starts it.
func Main(m *testing.M, main func()) {
	if os.Getenv(childVariable) != "" {
		main()
		os.Exit(0)
	}
	os.Exit(m.Run())
}

// NewRoot has the test's apps meet in a temporary folder, which it returns.
func NewRoot(t *testing.T) string {
	root := t.TempDir()
	t.Setenv("HANDOFF_DIR", root)
	return root
}

// A Process is a running example. It is killed when its test ends, or after a minute.
type Process struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Scanner // standard output and standard error
	seen   []string
}

// Start runs the example whose test this is.
func Start(t *testing.T, args ...string) *Process {
	t.Helper()
	self, err := os.Executable()
	testenv.Must(t, err)
	return StartProgram(t, self, args...)
}

// StartProgram runs a program that has been built.
func StartProgram(t *testing.T, program string, args ...string) *Process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	testenv.Must(t, errors.Join(inErr, outErr, cmd.Start()))
	p := &Process{t: t, cmd: cmd, input: input, output: bufio.NewScanner(output)}
	t.Cleanup(p.Kill)
	return p
}

// Type gives the process a line of input.
func (p *Process) Type(line string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.input, line)
	testenv.Must(p.t, err)
}

// Expect skips to the next line that holds text, and returns it.
func (p *Process) Expect(text string) string {
	p.t.Helper()
	for p.output.Scan() {
		p.seen = append(p.seen, p.output.Text())
		if strings.Contains(p.output.Text(), text) {
			return p.output.Text()
		}
	}
	p.t.Fatalf("%q never printed %q, only:\n%s", p.cmd.Args[1:], text, strings.Join(p.seen, "\n"))
	return ""
}

// Exit ends the process's input, and waits for it to end with that status.
func (p *Process) Exit(status int) {
	p.t.Helper()
	_ = p.input.Close()
	for p.output.Scan() {
		p.seen = append(p.seen, p.output.Text())
	}
	err := p.cmd.Wait()
	if p.cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("%q ended with %v; want status %d. It printed:\n%s", p.cmd.Args[1:], err, status, strings.Join(p.seen, "\n"))
	}
}

// Kill ends the process at once, if it is running.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}
