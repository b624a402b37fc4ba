package handoff_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

var (
	seed  = flag.Uint64("seed", 0, "for the amounts and the moments of the kills; 0 picks one")
	kills = flag.Int64("kills", 100, "how often each process is killed, at least")
)

const (
	leastOperations = 4000
	// Without a limit the sender can outrun a receiver that is slow to start, and
	// the two then seldom meet.
	mostPending = 200
)

// The workload is a bank account. Each answer holds the balance, and an overdraft
// is refused, so an operation that is lost, repeated or out of turn shows in all later ones.
var move = handoff.NewKind[int64, int64]("account.move")

var (
	bankConfig   = receiver.Config{Name: "test.bank"}
	clientConfig = sender.Config{Name: "test.client", To: "test.bank"}
)

// An operation is the nth of one launch of the sender.
type operation struct{ launch, n int }

func (o operation) id() handoff.ID { return handoff.ID(fmt.Sprintf("%06d.%06d", o.launch, o.n)) }

func (o operation) amount() int64 {
	return rand.New(rand.NewPCG(*seed, uint64(o.launch)<<32|uint64(o.n))).Int64N(200) - 105
}

func overdraft(balance int64) error { return handoff.Reject("overdraft", fmt.Sprint(balance)) }

// describe makes answers comparable across processes.
func describe(balance int64, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(balance)
}

// TestKills checks promises 1 to 3 of SPEC.md section 1, and its crash table,
// with both processes killed over and over while they work.
func TestKills(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-seed %d", *seed)
	t.Setenv("HANDOFF_DIR", t.TempDir())
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute+time.Duration(*kills)*time.Second)
	defer cancel()

	var bankKills, clientKills, enqueued atomic.Int64
	var returned []int               // for each launch, how many operations Enqueue returned for
	heard := map[handoff.ID]string{} // what Wait returned
	goOn := func() bool {
		return !t.Failed() && (bankKills.Load() < *kills || clientKills.Load() < *kills || enqueued.Load() < leastOperations)
	}
	killing, stop := context.WithCancel(ctx)
	var bank sync.WaitGroup
	bank.Go(func() {
		for random := rand.New(rand.NewPCG(*seed, 1)); killing.Err() == nil; bankKills.Add(1) {
			runAndKill(killing, t, random, "bank", 0)
			if t.Failed() {
				stop()
			}
		}
	})
	for random := rand.New(rand.NewPCG(*seed, 2)); goOn() && killing.Err() == nil; clientKills.Add(1) {
		count := 0
		for _, line := range runAndKill(killing, t, random, "client", len(returned)) {
			if id, answer, isAnswer := strings.Cut(line, " "); isAnswer {
				heard[handoff.ID(id)] = answer
			} else {
				_, _ = fmt.Sscan(line, &count)
			}
		}
		returned = append(returned, count)
		enqueued.Add(int64(count))
	}
	stop()
	bank.Wait()
	testenv.Must(t, ctx.Err())
	if t.Failed() {
		return
	}
	t.Logf("killed the receiver %d times and the sender %d times", bankKills.Load(), clientKills.Load())
	s, journal := drain(ctx, t)
	audit(t, s, journal, returned, heard)
}

// runAndKill runs one of the two apps, kills it at a random moment, and returns its lines.
func runAndKill(ctx context.Context, t *testing.T, random *rand.Rand, role string, launch int) (lines []string) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = append(os.Environ(), fmt.Sprintf("HANDOFF_TEST_CHILD=%s %d %d", role, *seed, launch))
	cmd.Stderr = &stderr
	_, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		if ctx.Err() == nil {
			t.Errorf("starting the %s: %v", role, err)
		}
		return nil
	}
	// Most kills are timed from the first sign of work, so that a slow machine
	// tests no less. The others fall in start-up and recovery.
	delay := time.Duration(random.Int64N(int64(60 * time.Millisecond)))
	kill := func() { _ = cmd.Process.Kill() }
	if random.IntN(8) == 0 {
		time.AfterFunc(delay/6, kill)
	}
	for in := bufio.NewReader(stdout); ; {
		line, err := in.ReadString('\n')
		if err != nil {
			break
		}
		lines = append(lines, strings.TrimSpace(line))
		if len(lines) == 1 {
			time.AfterFunc(delay, kill)
		}
	}
	_ = cmd.Wait() // a child that fails says why
	if stderr.Len() > 0 {
		t.Errorf("the %s failed: %s", role, &stderr)
	}
	return lines
}

// drain lets both apps finish in peace, and returns the receiver's journal.
func drain(ctx context.Context, t *testing.T) (s *sender.Sender, journal []string) {
	r, err := openBank(ctx, func() {})
	testenv.Must(t, err)
	served := make(chan error, 1)
	go func() { served <- r.Serve(ctx) }()
	defer func() { testenv.Must(t, errors.Join(r.Close(), <-served)) }()

	s, err = sender.Open(ctx, clientConfig)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	testenv.Must(t, s.Flush(ctx))
	testenv.Must(t, r.View(ctx, func(tx *receiver.Tx) error {
		for _, line := range tx.Bucket("journal").Range(nil, nil) {
			journal = append(journal, string(line))
		}
		return nil
	}))
	return s, journal
}

// audit runs each operation once, in order, on an account of its own, and compares both stores with that.
func audit(t *testing.T, s *sender.Sender, journal []string, returned []int, heard map[handoff.ID]string) {
	var balance int64
	var accepted, refused, replayed int
	for launch, count := range returned {
		// A kill can come between the commit and Enqueue's return, so there may be more than count.
		for op := (operation{launch, 0}); ; op.n++ {
			entry, err := s.Get(op.id())
			if errors.Is(err, handoff.ErrNotFound) && op.n >= count {
				break
			} else if err != nil {
				t.Fatalf("Enqueue returned for %s, but the outbox says: %v", op.id(), err)
			}

			want := describe(0, overdraft(balance))
			if balance+op.amount() < 0 {
				refused++
			} else {
				balance += op.amount()
				want = describe(balance, nil)
				if effect := fmt.Sprint(op.id(), " ", balance); accepted == len(journal) || journal[accepted] != effect {
					t.Fatalf("effect %d should be %q; the journal has %q", accepted, effect, journal[accepted:min(accepted+1, len(journal))])
				}
				accepted++
			}

			var result int64
			err = entry.DecodeResult(&result)
			if got := describe(result, err); got != want {
				t.Fatalf("%s: the sender ended with %q; want %q", op.id(), got, want)
			}
			if got, ok := heard[op.id()]; ok && got != want {
				t.Fatalf("%s: Wait returned %q; want %q", op.id(), got, want)
			}
			if entry.Replayed {
				replayed++
			}
		}
	}
	if accepted != len(journal) {
		t.Fatalf("%d effects for %d accepted operations; the first extra one is %q", len(journal), accepted, journal[accepted])
	}
	t.Logf("%d accepted, %d refused; %d answers were replayed, and Wait returned %d", accepted, refused, replayed, len(heard))
	if refused == 0 || replayed == 0 {
		t.Error("the run proves too little without refusals and replays")
	}
}

// The test binary is also the two apps.
func TestMain(m *testing.M) {
	var role string
	var launch int
	if _, err := fmt.Sscan(os.Getenv("HANDOFF_TEST_CHILD"), &role, seed, &launch); err != nil {
		os.Exit(m.Run())
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends if the test dies
		os.Exit(1)
	}()
	if role == "bank" {
		fmt.Fprintln(os.Stderr, "stopped:", runBank(context.Background()))
	} else {
		fmt.Fprintln(os.Stderr, "stopped:", runClient(context.Background(), launch))
	}
	os.Exit(1)
}

func runBank(ctx context.Context) error {
	r, err := openBank(ctx, sync.OnceFunc(func() { fmt.Println("working") }))
	if err != nil {
		return err
	}
	return r.Serve(ctx)
}

func openBank(ctx context.Context, working func()) (*receiver.Receiver, error) {
	r, err := receiver.Open(ctx, bankConfig)
	if err != nil {
		return nil, err
	}
	receiver.Handle(r, move, func(tx *receiver.Tx, amount int64) (balance int64, err error) {
		working()
		account, journal := tx.Bucket("account"), tx.Bucket("journal")
		if stored := account.Get([]byte("balance")); stored != nil {
			balance = int64(binary.BigEndian.Uint64(stored))
		}
		// The writes come first, so that a refusal has something to undo.
		err = errors.Join(
			account.Put([]byte("balance"), binary.BigEndian.AppendUint64(nil, uint64(balance+amount))),
			journal.Put(binary.BigEndian.AppendUint64(nil, journal.NextSequence()), fmt.Append(nil, tx.Call().ID, " ", balance+amount)),
		)
		if balance+amount < 0 {
			return 0, overdraft(balance)
		}
		return balance + amount, err
	})
	return r, nil
}

// runClient enqueues without end. It prints the count so far whenever Enqueue
// has returned, and an ID and its answer whenever Wait has.
func runClient(ctx context.Context, launch int) error {
	s, err := sender.Open(ctx, clientConfig)
	if err != nil {
		return err
	}
	waiting := make(chan *sender.Op[int64], 1<<16)
	go func() {
		for op := range waiting {
			fmt.Println(op.ID(), describe(op.Wait(ctx)))
		}
	}()
	for next := (operation{launch, 0}); ; {
		for s.Status().Pending > mostPending {
			time.Sleep(time.Millisecond)
		}
		size := 1 + (launch+next.n)%63
		ids, amounts := make([]handoff.ID, size), make([]int64, size)
		for i := range ids {
			ids[i], amounts[i] = next.id(), next.amount()
			next.n++
		}
		ops, err := sender.EnqueueAll(ctx, s, move, amounts, sender.WithIDs(ids))
		if err != nil {
			return err
		}
		one, err := sender.Enqueue(ctx, s, move, next.amount(), sender.WithID(next.id()))
		if err != nil {
			return err
		}
		next.n++
		fmt.Println(next.n)
		for _, op := range append(ops, one) {
			waiting <- op
		}
	}
}
