package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/localhandoff/handoff/internal/endpoint"
	"github.com/localhandoff/handoff/internal/test/testenv"
)

// programs are what the tests can run by name.
var programs = map[string]func(){
	"handoffctl": main, "shop": shopMain, "holder": holderMain, "resync": resyncMain, "parent": parentMain, "worker": workerMain,
}

func TestMain(m *testing.M) {
	// Under -race each of the many processes would otherwise sleep for a second as it exits.
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	testscript.Main(m, programs)
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true, RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("HANDOFF_DIR", filepath.Join(env.WorkDir, "root"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"ctl": scriptCtl, "ready": scriptReady, "appears": scriptAppears, "glob": scriptGlob,
			"write": scriptWrite, "spoil": scriptSpoil,
		},
	})
}

// ctl STATUS ARG... runs handoffctl, and checks its exit status and that it printed no control character.
func scriptCtl(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec("handoffctl", args[1:]...)
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = failure.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d, want %s", status, args[0])
	}
	if strings.ContainsAny(ts.ReadFile("stdout")+ts.ReadFile("stderr"), "\x00\x07\x1b\r\x7f\u009b\u202e") {
		ts.Fatalf("a control character was printed")
	}
}

func poll(ts *testscript.TestScript, try func() error) {
	for end := time.Now().Add(time.Minute); try() != nil; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			ts.Check(try())
		}
	}
}

// ready NAME waits for a receiver to listen.
func scriptReady(ts *testscript.TestScript, _ bool, args []string) {
	place, err := endpoint.New(ts.Getenv("HANDOFF_DIR"), args[0])
	ts.Check(err)
	poll(ts, func() error {
		conn, err := place.Dial(context.Background())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// appears FILE waits for a file.
func scriptAppears(ts *testscript.TestScript, _ bool, args []string) {
	poll(ts, func() error {
		_, err := os.Stat(ts.MkAbs(args[0]))
		return err
	})
}

// glob VARIABLE PATTERN names the one file that matches.
func scriptGlob(ts *testscript.TestScript, _ bool, args []string) {
	found, err := filepath.Glob(ts.MkAbs(args[1]))
	ts.Check(err)
	if len(found) != 1 {
		ts.Fatalf("%d files match", len(found))
	}
	ts.Setenv(args[0], found[0])
}

// write FILE TEXT makes a file from the inside of a Go string in which ` stands for ".
func scriptWrite(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], "`", `\"`) + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

// spoil FILE OLD NEW replaces bytes in a file.
func scriptSpoil(ts *testscript.TestScript, _ bool, args []string) {
	data := []byte(ts.ReadFile(args[0]))
	if !bytes.Contains(data, []byte(args[1])) {
		ts.Fatalf("the file does not hold %q", args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), bytes.ReplaceAll(data, []byte(args[1]), []byte(args[2])), 0o600))
}

// A process is a program of TestMain's, running on a test's own root.
type process struct {
	*exec.Cmd
	stderr bytes.Buffer
}

func command(root, name string, args ...string) *process {
	p := &process{Cmd: exec.Command(name, args...)}
	p.Env, p.Stderr = append(os.Environ(), "HANDOFF_DIR="+root), &p.stderr
	return p
}

func (p *process) start(t testing.TB) *process {
	t.Helper()
	testenv.Must(t, p.Start())
	t.Cleanup(func() {
		_ = p.Process.Kill()
		_ = p.Wait()
	})
	return p
}

// serve starts a receiver, and waits until it says that it is ready.
func (p *process) serve(t testing.TB) *process {
	t.Helper()
	out, err := p.StdoutPipe()
	testenv.Must(t, err)
	p.start(t)
	_, err = fmt.Fscanf(out, "ready\n")
	testenv.Must(t, err)
	return p
}

// ctl runs handoffctl, checks its exit status and returns its output.
func ctl(t testing.TB, root string, status int, args ...string) string {
	t.Helper()
	p := command(root, "handoffctl", args...)
	out, _ := p.Output()
	if got := p.ProcessState.ExitCode(); got != status {
		t.Errorf("handoffctl %q: the exit status is %d, want %d\n%s%s", args, got, status, out, &p.stderr)
	}
	return string(out)
}

func read(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(data)
}
