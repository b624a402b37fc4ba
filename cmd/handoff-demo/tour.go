package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/localhandoff/handoff/wire"
)

const introduction = `A field app tells a stockroom app to add and take bolts. Both are real
processes, and neither has any code to spot a repeat. The tour (**) does its
best to spoil the count.
`

// tourLimit is far beyond what a slow machine needs.
const tourLimit = 2 * time.Minute

// A tour keeps its own account of what the stockroom should hold.
type tour struct {
	stage
	expected int
	sum      []string
}

func runTour(ctx context.Context, stdout io.Writer) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, tourLimit, errors.New("it is stuck"))
	defer cancel()
	t := &tour{timeline: newTimeline(stdout)}
	defer func() { err = errors.Join(err, t.close()) }()
	if err := t.open(ctx); err != nil {
		return err
	}
	t.print(introduction)
	for _, scene := range []func(){t.closed, t.lostReply, t.killedSender, t.repeat, t.reusedID, t.refusal, t.audit} {
		scene()
		if !t.ok(nil) {
			return fmt.Errorf("the tour stopped: %w", context.Cause(t.ctx))
		}
	}
	return nil
}

func (t *tour) expect(change int) {
	t.expected += change
	t.sum = append(t.sum, fmt.Sprintf("%+d", change))
}

func (t *tour) closed() {
	t.scene("The stockroom is closed, so the work waits for it")
	t.run("-wait 0.2s add bolt 100", exitPending, "1 pending")
	t.expect(+100)
	t.say(byFieldApp, "exits")
	t.openStockroom()
	t.say(byStockroom, "opens, and finds the work: %d bolts", t.firstBolts())
}

func (t *tour) lostReply() {
	t.scene("The stockroom dies after its commit and before its reply")
	committed := make(chan struct{})
	announce := sync.OnceFunc(func() { close(committed) })
	t.relay.filter(func(m wire.Message) bool {
		if result, ok := m.(*wire.Result); ok && result.ID == "job-7" {
			announce()
			return false
		}
		return true
	})
	app := t.launch(t.relayRoot, "-id job-7 take bolt 30")
	t.expect(-30)
	t.killAt(committed, t.stockroom)
	t.say(byStockroom, "takes 30, and commits")
	t.say(byTour, "throws the reply away, and kills the stockroom")
	t.say(byFieldApp, "cannot tell what happened, and keeps asking")
	t.relay.filter(passAll)
	t.openStockroom()
	t.say(byStockroom, "opens again, and answers from its store")
	t.hear(app, 0, fmt.Sprintf("bolt: %d (replayed)", t.expected))
}

func (t *tour) killedSender() {
	const total, delivered, heard = 1000, 400, 300
	t.scene("The field app dies in the middle of 1000 operations")
	partWay := make(chan struct{})
	var ops, results int
	t.relay.filter(func(m wire.Message) bool {
		switch m.(type) {
		case *wire.Op:
			ops++
			return ops <= delivered
		case *wire.Result:
			results++
			if results == delivered {
				close(partWay)
			}
			return results <= heard
		}
		return true
	})
	command := fmt.Sprintf("-id crate -times %d add bolt 1", total)
	t.killAt(partWay, t.launch(t.relayRoot, command))
	t.expect(+total)
	t.say(byTour, "lets %d through, loses %d replies, kills the field app", delivered, delivered-heard)
	t.say(byStockroom, "has %d bolts so far", t.bolts())

	var replayed, fresh atomic.Int64
	t.relay.filter(func(m wire.Message) bool {
		if result, ok := m.(*wire.Result); ok && result.Replayed {
			replayed.Add(1)
		} else if ok {
			fresh.Add(1)
		}
		return true
	})
	t.say(byFieldApp, "starts again, with the same command")
	t.hear(t.launch(t.relayRoot, command), 0, fmt.Sprintf("bolt: %d", t.expected))
	t.say(byStockroom, "answered %d from its store, and ran only the other %d", replayed.Load(), fresh.Load())
}

// forget makes sure that the next answer is the stockroom's, and not the outbox's own memory.
func (t *tour) forget() {
	t.outbox = filepath.Join(t.dir, fmt.Sprintf("outbox-%d.db", t.scenes))
	t.say(byTour, "wipes the field app's memory: it gets an empty outbox")
}

func (t *tour) repeat() {
	t.scene("A repeat gets the first answer, and has no effect")
	t.forget()
	t.run("-id job-7 take bolt 30", 0, "bolt: 70 (replayed)")
	t.say(byStockroom, "still has %d bolts", t.bolts())
}

func (t *tour) reusedID() {
	t.scene("An ID cannot be used for anything else")
	t.run("-id job-7 take bolt 31", exitFailed, "mismatch")
}

func (t *tour) refusal() {
	t.scene("A refusal is final too, even after the shelf has been filled")
	t.run("-id job-8 take bolt 2000", exitFailed, "out-of-stock")
	t.expect(+5000)
	t.run("add bolt 5000", 0, fmt.Sprintf("bolt: %d", t.expected))
	t.forget()
	t.run("-id job-8 take bolt 2000", exitFailed, "left (replayed)")
}

func (t *tour) audit() {
	count := t.bolts()
	if !t.ok(nil) {
		return
	}
	sum := strings.NewReplacer("+", " + ", "-", " - ").Replace(strings.TrimPrefix(strings.Join(t.sum, ""), "+"))
	t.print("\nExpected:  %d bolts (%s)\nIn stock:  %d bolts\n", t.expected, sum, count)
	if count != uint64(t.expected) {
		t.fail(errors.New("the counts differ"))
		return
	}
	t.print("OK: every accepted operation took effect exactly once.\n")
}
