package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/localhandoff/handoff/sender"
)

// Who acts in the timeline.
const (
	byFieldApp  = "field app"
	byStockroom = "stockroom"
	byTour      = "** tour"
)

// A stage holds the tour's folders and processes. Its first failure ends ctx,
// which kills the children and makes every later step do nothing.
type stage struct {
	*timeline
	ctx  context.Context
	fail context.CancelCauseFunc

	dir       string
	root      string // where the stockroom is
	relayRoot string // where the relay poses as it
	outbox    string
	relay     *relay
	stockroom *child
	children  []*child
	auditor   *sender.Sender // a third app, which only counts
}

func (s *stage) open(ctx context.Context) (err error) {
	s.ctx, s.fail = context.WithCancelCause(ctx)
	if s.dir, err = os.MkdirTemp("", "handoff-tour-"); err != nil {
		return err
	}
	s.root, s.relayRoot = filepath.Join(s.dir, "root"), filepath.Join(s.dir, "relay")
	s.outbox = filepath.Join(s.dir, "outbox.db")
	if s.relay, err = startRelay(s.ctx, s.relayRoot, s.root); err != nil {
		return err
	}
	s.auditor, err = sender.Open(ctx, sender.Config{Name: "demo.auditor", To: stockroomName, Dir: s.root})
	return err
}

func (s *stage) close() (err error) {
	if s.auditor != nil {
		err = s.auditor.Close()
	}
	s.fail(nil)
	for _, c := range s.children {
		c.kill()
	}
	if s.relay != nil {
		s.relay.close()
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

// ok records a failure, and reports whether the tour goes on.
func (s *stage) ok(err error) bool {
	if err != nil {
		s.fail(err)
	}
	return s.ctx.Err() == nil
}

func (s *stage) say(who, format string, args ...any) {
	if s.ok(nil) {
		s.event(who, format, args...)
	}
}

func (s *stage) start(root string, args ...string) *child {
	c, err := startChild(s.ctx, root, args...)
	if err != nil {
		s.fail(err)
		return nil
	}
	s.children = append(s.children, c)
	return c
}

func (s *stage) openStockroom() {
	s.stockroom = s.start(s.root, "receiver")
	if s.ok(nil) {
		s.ok(s.stockroom.awaitReady())
	}
}

// launch starts the field app, and shows its command line.
func (s *stage) launch(root, command string) *child {
	s.say(byFieldApp, "$ %s", command)
	return s.start(root, append([]string{"sender", "-outbox", s.outbox, "-wait", "1m"}, strings.Fields(command)...)...)
}

// hear shows what a field app printed, and fails unless it is what the story needs.
func (s *stage) hear(app *child, wantStatus int, want string) {
	if !s.ok(nil) {
		return
	}
	output, status := app.wait()
	for line := range strings.SplitSeq(output, "\n") {
		s.say("", "  %s", line)
	}
	if status != wantStatus || !strings.Contains(output, want) {
		s.fail(fmt.Errorf("the field app exited with %d; want %d, and %q in its output", status, wantStatus, want))
	}
}

// run is launch and hear, with no relay between the apps.
func (s *stage) run(command string, wantStatus int, want string) {
	s.hear(s.launch(s.root, command), wantStatus, want)
}

// killAt kills a child when the moment comes.
func (s *stage) killAt(moment <-chan struct{}, c *child) {
	select {
	case <-moment:
		c.kill()
	case <-s.ctx.Done():
	}
}

// bolts asks the stockroom for its real count.
func (s *stage) bolts() uint64 {
	op, err := sender.Enqueue(s.ctx, s.auditor, countStock, query{"bolt"})
	if !s.ok(err) {
		return 0
	}
	stock, err := op.Wait(s.ctx)
	s.ok(err)
	return stock.Count
}

// firstBolts waits until the count is no longer 0.
func (s *stage) firstBolts() uint64 {
	for ; ; time.Sleep(10 * time.Millisecond) {
		if count := s.bolts(); count > 0 || !s.ok(nil) {
			return count
		}
	}
}
