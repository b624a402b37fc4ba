//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/localhandoff/handoff/bench/internal/worker"
	"github.com/localhandoff/handoff/internal/store/bolt"
)

const storeBatch = 1000

// scaled applies -scale to a number of operations.
func (b *bench) scaled(n int) int { return max(int(float64(n)*b.scale), 1) }

// A fullStore is a pair of files that hold many finished operations, to be copied for each run.
type fullStore struct {
	contender
	files   worker.Setup
	records int
	rows    [2]int // the library's, in the outbox and the inbox

	results      results
	pruned       map[int][2]series // by callers: the share that each side pruned during a run
	open, reopen [2]series         // after Close with the files cached, and after SIGKILL without
}

func (b *bench) stored() string {
	var stores []*fullStore
	for _, ids := range b.ids {
		stores = append(stores, b.fillStore(handoffWith(ids)))
	}
	for range b.rounds {
		for _, s := range stores {
			for _, callers := range b.callers {
				b.timeFresh(s.contender, "", b.job(callers), s.results, s.label("empty", callers))
				b.timeFull(s, callers)
				b.timePruning(s, callers)
			}
		}
	}
	rates := newTable("IDs", "Callers", "Empty, operations/s", count(stores[0].records)+" stored", "While pruning", "Pruned in the run: outbox, inbox", "Target")
	opens := newTable("IDs", "Side", "File, MiB", "`Open`, ms", "`Open` after SIGKILL, not cached, ms", "Target")
	for _, s := range stores {
		for _, callers := range b.callers {
			rates.row(s.rateRow(callers)...)
		}
		for i, path := range sides(s.files) {
			opens.row(s.ids, [...]string{"sender", "receiver"}[i], figure(sizeOf(path)),
				against(s.open[i].String(), s.open[i].median() < 50), against(s.reopen[i].String(), s.reopen[i].median() < 50), "under 50 ms")
		}
	}
	return rates.String() + "\n" + opens.String()
}

func (s *fullStore) label(state string, callers int) string { return label(state+" "+s.ids, callers) }

func (s *fullStore) rateRow(callers int) []any {
	empty, target := s.results[s.label("empty", callers)].rate, "70% of empty"
	if s.ids == "random" {
		target = "none"
	}
	row := []any{s.ids, count(callers), empty}
	for _, state := range []string{"full", "pruning"} {
		ratio := s.results[s.label(state, callers)].rate.median() / empty.median()
		row = append(row, against(percent(ratio), ratio >= 0.7 || s.ids == "random"))
	}
	outbox, inbox := s.pruned[callers][0].median(), s.pruned[callers][1].median()
	pruned := percent(outbox) + ", " + percent(inbox)
	if max(outbox, inbox) > 0.99 {
		pruned += " (ended before the run did)"
	}
	return append(row, pruned, target)
}

func sides(files worker.Setup) [2]string { return [2]string{files.Outbox(), files.Inbox()} }

func sizeOf(path string) float64 { return float64(must(os.Stat(path)).Size()) / mib }

// fillStore makes the files by running the operations, unless -work has them already.
func (b *bench) fillStore(c contender) *fullStore {
	calls := b.scaled(1_000_000 / storeBatch)
	s := &fullStore{contender: c, records: calls * storeBatch, results: results{}, pruned: map[int][2]series{}}
	s.files.Dir = filepath.Join(b.work, fmt.Sprint("stored-", c.ids, "-", s.records))
	if _, err := os.Stat(s.files.Dir); err != nil {
		r := b.newRun(c)
		defer r.close()
		r.openReceiver()
		r.openSender()
		took := r.sender.doJob(worker.Load, worker.Job{Callers: 8, Ops: calls, Batch: storeBatch, Size: worker.UsualSize}).Took
		r.sender.do(worker.Flush)
		r.sender.do(worker.Close)
		r.receiver.do(worker.Close)
		check(os.Rename(r.Dir, s.files.Dir))
		progress("stored %s records with %s IDs in %.1f s", count(s.records), c.ids, took.Seconds())
	}
	for i, path := range sides(s.files) {
		s.rows[i] = libraryRows(path)
	}
	return s
}

func (b *bench) runOn(s *fullStore) *run {
	r := b.newRun(s.contender)
	r.Before = uint64(s.records)
	for i, path := range sides(s.files) {
		copyFile(path, sides(r.Setup)[i])
	}
	syscall.Sync()
	return r
}

func (r *run) timeOpening(into *[2]series) {
	into[1] = append(into[1], ms(r.openReceiver()))
	into[0] = append(into[0], ms(r.openSender()))
}

func (b *bench) timeFull(s *fullStore, callers int) {
	r := b.runOn(s)
	defer r.close()
	r.timeOpening(&s.open)
	r.warmUp()
	b.time(r, b.job(callers), s.results, s.label("full", callers))
	r.finish()
	for _, path := range sides(r.Setup) {
		uncache(path)
	}
	r.timeOpening(&s.reopen)
}

func (b *bench) timePruning(s *fullStore, callers int) {
	r := b.runOn(s)
	defer r.close()
	r.MoveClock = true
	r.open()
	// A store's clock moves by at most a day in a transaction, and keeps records a day beyond the retention.
	ops := warmUpOps
	for range 3 {
		r.receiver.do(worker.NextDay)
		r.sender.do(worker.NextDay)
		ops += r.sender.doJob(worker.Load, worker.Job{Callers: 1, Ops: 1, Size: worker.UsualSize}).Ops
	}
	ops += b.time(r, b.job(callers), s.results, s.label("pruning", callers))
	r.finish()
	shares := s.pruned[callers]
	for i, path := range sides(r.Setup) {
		share := float64(s.records+ops)/float64(s.records) - float64(libraryRows(path))/float64(s.rows[i])
		require(share > 0.005, "%s was not pruned during the run", filepath.Base(path))
		shares[i] = append(shares[i], share)
	}
	s.pruned[callers] = shares
}

// libraryRows counts the operations that a store remembers.
func libraryRows(path string) (rows int) {
	for _, c := range must(bolt.Check(context.Background(), path)) {
		if strings.HasSuffix(c.Bucket, ":ledger") {
			rows += c.Rows
		}
	}
	return rows
}

// copyFile writes a page at a time, as bbolt does. Larger writes would be cached
// in larger units, each of which a later commit would have to write back whole.
func copyFile(from, to string) {
	check(os.MkdirAll(filepath.Dir(to), 0o700))
	in := must(os.Open(from))
	defer in.Close()
	out := must(os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600))
	must(io.CopyBuffer(struct{ io.Writer }{out}, struct{ io.Reader }{bufio.NewReaderSize(in, mib)}, make([]byte, os.Getpagesize())))
	check(out.Close())
}

func uncache(path string) {
	file := must(os.Open(path))
	defer file.Close()
	check(file.Sync())
	check(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
}
