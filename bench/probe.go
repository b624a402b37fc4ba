//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const mib = 1 << 20

// field reads the number after "name:" in a file of /proc.
func field(path, name string) (n float64) {
	_, rest, found := strings.Cut("\n"+string(must(os.ReadFile(path))), "\n"+name+":")
	require(found, "%s has no %s", path, name)
	must(fmt.Sscan(rest, &n))
	return n
}

func (p *process) proc(name string) string {
	return filepath.Join("/proc", strconv.Itoa(p.cmd.Process.Pid), name)
}

// memory adds up a line of the processes' status, in MiB.
func (r *run) memory(name string) (total float64) {
	for _, p := range r.processes {
		total += field(p.proc("status"), name) / 1024
	}
	return total
}

// cpu is the time that the process has spent on a core.
func (p *process) cpu() (total time.Duration) {
	stat := string(must(os.ReadFile(p.proc("stat"))))
	for _, ticks := range strings.Fields(stat[strings.LastIndex(stat, ")"):])[12:14] {
		total += time.Duration(must(strconv.Atoi(ticks))) * 10 * time.Millisecond
	}
	return total
}

// commits reads the latest transaction's number from the two meta pages of a bbolt file.
func commits(path string) (n uint64) {
	const offset = 64
	file := must(os.Open(path))
	defer file.Close()
	for page := range 2 {
		var id [8]byte
		must(file.ReadAt(id[:], int64(page*os.Getpagesize()+offset)))
		n = max(n, binary.NativeEndian.Uint64(id[:]))
	}
	return n
}

// written is how many bytes the process has given to write calls.
func (p *process) written() float64 { return field(p.proc("io"), "wchar") }

// switches counts the times that any of the process's threads went to sleep, and so had woken.
func (p *process) switches() (n float64) {
	for _, thread := range must(filepath.Glob(p.proc("task/*/status"))) {
		n += field(thread, "voluntary_ctxt_switches")
	}
	return n
}
