//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"time"
)

type contender struct {
	name, title string
	program     string
	ids         string   // Handoff's kind of ID
	server      []string // a third process
}

func handoffWith(ids string) contender {
	c := contender{name: "handoff-" + ids, title: "Handoff, " + ids + " IDs", program: "handoff", ids: ids}
	if ids == "default" {
		c.name = "handoff"
	}
	return c
}

var (
	floor      = contender{name: "floor", title: "Floor: two bbolt commits", program: "floor"}
	contenders = []contender{
		handoffWith("default"),
		handoffWith("ordered"),
		{name: "sqlite", title: "HTTP + SQLite", program: "sqlite"},
		{name: "redis", title: "Redis Streams", program: "redis", server: []string{
			"redis-server", "--port", "0", "--unixsocket", "redis.sock", "--unixsocketperm", "700", "--logfile", "redis.log",
			"--save", "", "--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0",
		}},
		floor,
	}
)

func (c contender) isPeer() bool { return c.program != "handoff" && c.program != floor.program }

func label(name string, callers int) string { return fmt.Sprint(name, " ", callers) }

func callersText(n int) string {
	if n == 1 {
		return "1 caller"
	}
	return count(n) + " callers"
}

// A comparison holds the figures of the contenders that were chosen.
type comparison struct {
	contenders []contender
	callers    []int
	results    results
	memory     map[string]series
}

func (b *bench) compare() string {
	m := comparison{callers: b.callers, results: results{}, memory: map[string]series{}}
	for _, c := range contenders {
		if slices.Contains(b.contenders, c.name) {
			b.program(c.program)
			m.contenders = append(m.contenders, c)
		}
	}
	for round := range b.rounds {
		for _, callers := range b.callers {
			for _, c := range inTurn(m.contenders, round) {
				if callers == 1 || c.name != floor.name {
					b.compareOnce(m, c, callers)
				}
			}
		}
	}
	if b.write {
		check(os.WriteFile(chartPath, []byte(m.chart()), 0o644))
	}
	return m.figures() + m.ratios()
}

func (b *bench) compareOnce(m comparison, c contender, callers int) {
	r := b.newRun(c)
	defer r.close()
	r.open()
	time.Sleep(100 * time.Millisecond)
	m.memory[c.name] = append(m.memory[c.name], r.memory("VmRSS"))
	b.time(r, b.job(callers), m.results, label(c.name, callers))
	r.finish()
}

func (m comparison) figures() string {
	t := newTable("Callers", "Contender", "Operations/s", "p50, ms", "p99, ms", "Idle memory, MiB")
	for i, callers := range m.callers {
		for _, c := range m.contenders {
			if s := m.results[label(c.name, callers)]; s != nil {
				memory := ""
				if i == 0 {
					memory = figure(m.memory[c.name].median())
				}
				t.row(count(callers), c.title, s.rate, s.p50, s.p99, memory)
			}
		}
	}
	return t.String()
}

// ratios sets each of Handoff's medians against that of whichever peer has the best.
func (m comparison) ratios() string {
	if !slices.ContainsFunc(m.contenders, contender.isPeer) {
		return ""
	}
	t := newTable("Callers", "Against the best peer", "Operations/s", "p50", "p99", "Target")
	for _, callers := range m.callers {
		var rates, p50s, p99s []float64
		for _, c := range m.contenders {
			if c.isPeer() {
				s := m.results[label(c.name, callers)]
				rates = append(rates, s.rate.median())
				p50s = append(p50s, s.p50.median())
				p99s = append(p99s, s.p99.median())
			}
		}
		for _, c := range m.contenders {
			if c.program != "handoff" {
				continue
			}
			s := m.results[label(c.name, callers)]
			rate, p50, p99 := s.rate.median()/slices.Max(rates), s.p50.median()/slices.Min(p50s), s.p99.median()/slices.Min(p99s)
			if callers == 1 {
				t.row(1, c.title, times(rate), against(times(p50), p50 <= 1), times(p99), "p50 ≤ 1×")
			} else {
				t.row(count(callers), c.title, against(times(rate), rate >= 2), times(p50), against(times(p99), p99 <= 1), "operations/s ≥ 2×, p99 ≤ 1×")
			}
		}
	}
	return "\n" + t.String()
}
