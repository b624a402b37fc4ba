//go:build faults && linux

package reliability

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/wait"
	"github.com/localhandoff/handoff/sender"
)

const roleVariable = "HANDOFF_RELIABILITY_ROLE"

// A role is what a child process does. It takes commands on its standard input,
// closes the library when that ends, and reports on its standard output.
type role struct {
	App      app
	Receiver bool
	Syncs    syncPlan

	Index              int  // of the sender
	Enqueued, Answered int  // what it reported in its earlier lives
	UpTo               int  // the last operation to enqueue, until a command raises it
	Batch, Ahead       int  // the most in one commit, and without an answer
	OwnDB              bool // it opens the outbox's file itself, and enqueues in its own transactions
}

func TestMain(m *testing.M) {
	text := os.Getenv(roleVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	c := &child{changed: wait.NewSignal()}
	check(json.Unmarshal([]byte(text), &c.role))
	c.run()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// say reports in one write, so a report is whole, and is never ahead of the facts.
func say(topic string, words ...any) {
	fmt.Println(topic, strings.ReplaceAll(strings.TrimSpace(fmt.Sprintln(words...)), "\n", " "))
}

type logReports struct{}

func (logReports) Write(line []byte) (int, error) {
	say("log", string(line))
	return len(line), nil
}

type child struct {
	role
	log            *slog.Logger
	upTo, answered atomic.Int64
	changed        wait.Signal
	db             *bbolt.DB
}

func (c *child) run() {
	c.Syncs.install()
	c.log = slog.New(slog.NewTextHandler(logReports{}, nil))
	c.upTo.Store(int64(c.UpTo))
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		c.obey()
		stop()
	}()
	play := c.send
	if c.Receiver {
		play = c.receive
	}
	if err := play(ctx); err != nil {
		say("error", err)
	} else {
		say("closed")
	}
}

func (c *child) obey() {
	for in := bufio.NewScanner(os.Stdin); in.Scan(); c.changed.Raise() {
		command, argument, _ := strings.Cut(in.Text(), " ")
		n, _ := strconv.ParseInt(argument, 10, 64)
		switch command {
		case "measure":
			var memory runtime.MemStats
			runtime.GC()
			runtime.GC() // the second empties the pools
			runtime.ReadMemStats(&memory)
			open, err := os.ReadDir("/proc/self/fd")
			check(err)
			say("use", memory.HeapAlloc+memory.StackInuse, runtime.NumGoroutine(), len(open))
		case "upto":
			c.upTo.Store(n)
		case "files":
			var limit unix.Rlimit
			check(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
			limit.Cur = uint64(n)
			check(unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
			say("files", n)
		}
	}
}

func (c *child) receive(ctx context.Context) error {
	r, err := c.App.openReceiver(c.log)
	if err != nil {
		return err
	}
	opened.Store(true)
	say("ready")
	return errors.Join(r.Serve(ctx), r.Close())
}

func (c *child) send(ctx context.Context) error {
	config := c.App.senderConfig(c.Index)
	config.Logger = c.log
	config.OnStatus = func(status sender.Status) {
		if status.Err != nil {
			say("status", status.Err)
		}
		if later, ok := errors.AsType[*handoff.RetryError](status.HeadErr); ok {
			say("retry", later.Cause)
		}
	}
	if c.OwnDB {
		var err error
		c.db, err = bbolt.Open(config.Path, 0o600, nil)
		check(err)
		config.Path, config.DB = "", c.db
	}
	s, err := sender.Open(context.Background(), config)
	if err != nil {
		return err
	}
	opened.Store(true)
	say("ready")
	c.answered.Store(int64(c.Answered))
	batches, collected := make(chan []*sender.Op[uint64], 4096), make(chan error, 1)
	ctx, stop := context.WithCancel(ctx)
	go func() {
		collected <- c.collect(ctx, s, batches)
		stop()
	}()
	err = c.enqueue(ctx, s, batches)
	stop()
	return errors.Join(err, <-collected, s.Close())
}

// enqueue never repeats an operation that it has reported, since that would hide its loss.
func (c *child) enqueue(ctx context.Context, s *sender.Sender, batches chan<- []*sender.Op[uint64]) error {
	for n, failed := c.Enqueued+1, false; ctx.Err() == nil; {
		last := min(int(c.upTo.Load()), int(c.answered.Load())+c.Ahead, n+rand.N(c.Batch))
		if n > last {
			select {
			case <-c.changed:
			case <-ctx.Done():
			}
			continue
		}
		var payloads []work
		var ids []handoff.ID
		for i := n; i <= last && c.App.kind(i) == c.App.kind(n); i++ {
			payloads, ids = append(payloads, c.App.work(i)), append(ids, idOf(i))
		}
		var ops []*sender.Op[uint64]
		var err error
		if c.db != nil && !failed {
			err = c.db.Update(func(tx *bbolt.Tx) error {
				return rig.ErrOf(sender.EnqueueTx(tx, s, c.App.kind(n), payloads[0], sender.WithID(ids[0])))
			})
		}
		if err == nil {
			ops, err = sender.EnqueueAll(context.Background(), s, c.App.kind(n), payloads, sender.WithIDs(ids))
		}
		switch {
		case err == nil:
			n += len(ops)
			say("enqueued", n-1)
			batches <- ops
		case errors.Is(err, handoff.ErrDiskFull):
			if _, lookErr := s.Get(ids[0]); !errors.Is(lookErr, handoff.ErrNotFound) {
				return fmt.Errorf("an operation is in the outbox after %w", err)
			}
			say("full", err)
			wait.Sleep(ctx, 100*time.Millisecond)
		case failed:
			return err
		default: // as a careless app would, it tries once more without reopening
			say("error", err)
			failed = true
		}
	}
	return nil
}

// collect reports answers, first those to the operations of earlier lives.
func (c *child) collect(ctx context.Context, s *sender.Sender, batches <-chan []*sender.Op[uint64]) error {
	var tickets bytes.Buffer
	report := func(count int, answer func(i int) (uint64, error)) error {
		tickets.Reset()
		for i := range count {
			ticket, err := ticketOf(answer(i))
			if ctx.Err() != nil && errors.Is(err, context.Canceled) {
				return nil
			} else if err != nil {
				return err
			}
			fmt.Fprint(&tickets, " ", ticket)
		}
		say("answers", c.answered.Add(int64(count))-int64(count)+1, &tickets)
		c.changed.Raise()
		return nil
	}
	for n := c.Answered + 1; n <= c.Enqueued && ctx.Err() == nil; n++ {
		err := report(1, func(int) (ticket uint64, err error) {
			for {
				if ticket, err = stored(s, n); !errors.Is(err, handoff.ErrPending) {
					return ticket, err
				}
				if !wait.Sleep(ctx, time.Millisecond) {
					return 0, ctx.Err()
				}
			}
		})
		if err != nil {
			return err
		}
	}
	for ctx.Err() == nil {
		select {
		case ops := <-batches:
			if err := report(len(ops), func(i int) (uint64, error) { return ops[i].Wait(ctx) }); err != nil {
				return err
			}
		case <-ctx.Done():
		}
	}
	return nil
}

func stored(s *sender.Sender, n int) (ticket uint64, err error) {
	entry, err := s.Get(idOf(n))
	if err == nil {
		err = entry.DecodeResult(&ticket)
	}
	return ticket, err
}
