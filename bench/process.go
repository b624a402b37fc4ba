//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/localhandoff/handoff/bench/internal/worker"
)

const (
	runLimit  = 10 * time.Minute // ends a run that is stuck
	warmUpOps = 20
)

type bench struct {
	options
	ctx   context.Context
	built map[string]string
}

// program builds a contender on its own, so that its memory holds no other's libraries.
func (b *bench) program(name string) string {
	if b.built[name] == "" {
		path := filepath.Join(b.work, "bin", name)
		out, err := exec.CommandContext(b.ctx, "go", "build", "-buildvcs=false", "-o", path, "./contenders/"+name).CombinedOutput()
		require(err == nil, "building %s (run this in bench/): %v\n%s", name, err, out)
		syscall.Sync()
		b.built[name] = path
	}
	return b.built[name]
}

// A run is one contender's folder and processes.
type run struct {
	worker.Setup
	contender        contender
	path             string // of the program
	ctx              context.Context
	cancel           context.CancelFunc
	processes        []*process
	sender, receiver *process
	strace           []string // if not nil, the next workers run under strace with these arguments
}

func (b *bench) newRun(c contender) *run {
	r := &run{contender: c, path: b.program(c.program), IDs: c.ids, Dir: must(os.MkdirTemp(b.work, "run"))}
	r.ctx, r.cancel = context.WithTimeout(b.ctx, runLimit)
	return r
}

func (r *run) close() {
	r.killAll()
	r.cancel()
	_ = os.RemoveAll(r.Dir)
	syscall.Sync() // or the next run's first sync would pay for the removal
}

// killAll goes from the newest process to the oldest, so that none sees its server go.
func (r *run) killAll() {
	for _, p := range slices.Backward(r.processes) {
		p.kill()
	}
	r.processes = nil
}

type process struct {
	run   *run
	cmd   *exec.Cmd
	in    *json.Encoder
	out   *json.Decoder
	trace string // strace's output
}

func (r *run) start(argv ...string) *process {
	cmd := exec.CommandContext(r.ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = r.Dir, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p := &process{run: r, cmd: cmd, in: json.NewEncoder(must(cmd.StdinPipe())), out: json.NewDecoder(must(cmd.StdoutPipe()))}
	check(cmd.Start())
	r.processes = append(r.processes, p)
	return p
}

func (r *run) startWorker() *process {
	if r.strace == nil {
		return r.start(r.path)
	}
	trace := filepath.Join(r.Dir, fmt.Sprint("trace", time.Now().UnixNano()))
	// With -D the worker is still this process's child.
	p := r.start(slices.Concat([]string{"strace", "-D", "-f", "-qq", "-e", "signal=none", "-o", trace}, r.strace, []string{r.path})...)
	p.trace = trace
	return p
}

// openReceiver and openSender start a fresh process, and return how long it took to open.
func (r *run) openReceiver() time.Duration {
	r.receiver = r.startWorker()
	return r.receiver.do(worker.Receive).Took
}

func (r *run) openSender() time.Duration {
	r.sender = r.startWorker()
	return r.sender.do(worker.Send).Took
}

// open starts all that the contender needs, and warms it up.
func (r *run) open() {
	if r.contender.server != nil {
		r.start(r.contender.server...)
	}
	if r.contender.program != floor.program {
		r.openReceiver()
	}
	r.openSender()
	r.warmUp()
}

func (r *run) warmUp() {
	r.sender.doJob(worker.Load, worker.Job{Callers: 1, Ops: warmUpOps, Size: worker.UsualSize})
}

// verify ends the run's processes with SIGKILL, and requires that the store holds these effects.
func (r *run) verify(want worker.Tally) {
	r.killAll()
	got := r.start(r.path).do(worker.Count).Tally
	r.killAll()
	require(got == want, "%s: the store's effects tally to %+v, and should to %+v", r.contender.name, got, want)
}

// finish checks the callers' results against the store.
func (r *run) finish() { r.verify(r.sender.do(worker.Settle).Tally) }

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func (p *process) try(request worker.Request) (reply worker.Reply, err error) {
	request.Setup = p.run.Setup
	if err = p.in.Encode(request); err == nil {
		err = p.out.Decode(&reply)
	}
	if err != nil {
		err = fmt.Errorf("%s did not answer %q: %w", p.run.contender.name, request.Do, cmp.Or(p.run.ctx.Err(), err))
	}
	return reply, err
}

func (p *process) do(command worker.Command) worker.Reply { return p.doJob(command, worker.Job{}) }

func (p *process) doJob(command worker.Command, job worker.Job) worker.Reply {
	return must(p.try(worker.Request{Do: command, Job: job}))
}

// profile has Handoff's two processes profiled until the returned function is called.
func (b *bench) profile(r *run, label string) (stop func()) {
	if b.profiles == "" || r.contender.program != "handoff" {
		return func() {}
	}
	check(os.MkdirAll(b.profiles, 0o755))
	sides := map[string]*process{"sender": r.sender, "receiver": r.receiver}
	for side, p := range sides {
		name := strings.ReplaceAll(label, " ", "-") + "-" + side + ".prof"
		must(p.try(worker.Request{Do: worker.Profile, Path: must(filepath.Abs(filepath.Join(b.profiles, name)))}))
	}
	return func() {
		for _, p := range sides {
			p.do(worker.Profile)
		}
	}
}
