//go:build faults && linux

package reliability

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/localhandoff/handoff/handoff"
	"github.com/localhandoff/handoff/internal/rig"
	"github.com/localhandoff/handoff/internal/testenv"
	"github.com/localhandoff/handoff/receiver"
	"github.com/localhandoff/handoff/sender"
)

// A witness starts the apps, and remembers what the library told them. It lives
// in the test's own process, which no fault reaches.
type witness struct {
	app
	t       *testing.T
	mu      sync.Mutex
	senders []testimony
}

type testimony struct {
	enqueued int
	tickets  []uint64 // of operations 1, 2, ...
}

func newWitness(t *testing.T, a app, senders int) *witness {
	return &witness{app: a, t: t, senders: make([]testimony, senders)}
}

func (w *witness) receiver(r role) *process {
	r.App, r.Receiver = w.app, true
	return spawn(w.t, r, nil)
}

// sender starts a sender where its last life left off.
func (w *witness) sender(r role) *process {
	r.App, r.Batch, r.Ahead = w.app, max(r.Batch, 1), max(r.Ahead, 1)
	r.Enqueued, r.Answered = w.progress(r.Index)
	return spawn(w.t, r, func(topic, text string) bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch told := &w.senders[r.Index]; topic {
		case "enqueued":
			told.enqueued, _ = strconv.Atoi(text)
		case "answers":
			words := strings.Fields(text)
			if words[0] != strconv.Itoa(len(told.tickets)+1) {
				w.t.Errorf("answer %s was reported after %d", words[0], len(told.tickets))
			}
			for _, word := range words[1:] {
				ticket, _ := strconv.ParseUint(word, 10, 64)
				told.tickets = append(told.tickets, ticket)
			}
		default:
			return false
		}
		return true
	})
}

func (w *witness) progress(index int) (enqueued, answered int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.senders[index].enqueued, len(w.senders[index].tickets)
}

func (w *witness) enqueued(index int) int {
	n, _ := w.progress(index)
	return n
}

func (w *witness) answered(index int) int {
	_, n := w.progress(index)
	return n
}

func (w *witness) awaitAnswer(index, n int) {
	w.t.Helper()
	testenv.Eventually(w.t, fmt.Sprintf("sender %d has answer %d", index, n), func() bool { return w.answered(index) >= n })
}

// errBroken marks a broken promise, as opposed to a test that could not run.
var errBroken = errors.New("a promise is broken")

func broken(format string, args ...any) error {
	return fmt.Errorf("%w: %w", errBroken, fmt.Errorf(format, args...))
}

// audit opens both sides once no child runs, lets the queues drain, and checks
// the stores against what the apps were told. It returns the number of operations.
func (w *witness) audit() (total int, err error) {
	r, err := w.openReceiver(nil)
	if err != nil {
		return 0, broken("%w", err)
	}
	served := make(chan error, 1)
	go func() { served <- r.Serve(context.Background()) }()
	defer func() { err = errors.Join(err, r.Close(), <-served) }()
	answers := map[string][]uint64{}
	for index := range w.senders {
		tickets, err := w.drain(index)
		if err != nil {
			return 0, broken("sender %d: %w", index, err)
		}
		answers[senderName(index)], total = tickets, total+len(tickets)
	}
	return total, checkEffects(r, answers)
}

// drain returns the answers in an outbox. That may hold operations whose
// Enqueue never returned, which is allowed.
func (w *witness) drain(index int) (tickets []uint64, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	s, err := sender.Open(ctx, w.senderConfig(index))
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.Flush(ctx); err != nil {
		return nil, err
	}
	told := w.senders[index]
	for n := 1; ; n++ {
		ticket, err := ticketOf(stored(s, n))
		if errors.Is(err, handoff.ErrNotFound) && n > told.enqueued {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%d were enqueued, but: %w", told.enqueued, err)
		}
		if n <= len(told.tickets) && told.tickets[n-1] != ticket {
			return nil, fmt.Errorf("the answer to operation %d changed", n)
		}
		tickets = append(tickets, ticket)
	}
	if err := s.Close(); err != nil || !countsAnswers(index) || len(tickets) == 0 {
		return tickets, err
	}
	return tickets, checkCount(w.outboxPath(index), len(tickets))
}

func checkCount(path string, answers int) error {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Minute})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if told := tx.Bucket([]byte("told")); told == nil || told.Sequence() != uint64(answers) {
			return fmt.Errorf("OnResult did not count each of %d answers once", answers)
		}
		return nil
	})
}

// checkEffects wants one effect for each accepted operation, in order, with the ticket that its sender holds.
func checkEffects(r *receiver.Receiver, answers map[string][]uint64) error {
	last := map[string]int{}
	next := func(from string) int {
		if refused(last[from] + 1) {
			return last[from] + 2
		}
		return last[from] + 1
	}
	return r.View(context.Background(), func(tx *receiver.Tx) error {
		for _, row := range tx.Bucket("effects").Range(nil, nil) {
			n, ticket, from := int(binary.BigEndian.Uint64(row)), binary.BigEndian.Uint64(row[8:]), string(row[16:])
			switch {
			case n != next(from):
				return broken("%s: the effect of operation %d follows that of %d", from, n, last[from])
			case n > len(answers[from]):
				return broken("%s: operation %d had an effect, and is not in the outbox", from, n)
			case ticket != answers[from][n-1]:
				return broken("%s: the effect of operation %d is not the one that was answered", from, n)
			}
			last[from] = n
		}
		for from, tickets := range answers {
			if next(from) <= len(tickets) {
				return broken("%s: operation %d was accepted, and has no effect", from, next(from))
			}
		}
		return nil
	})
}

func (w *witness) mustAudit() (total int) {
	w.t.Helper()
	total, err := w.audit()
	testenv.Must(w.t, err)
	return total
}

// finish closes the children, none of which may have had an error, and wants an exact count.
func (w *witness) finish(operations int, children ...*process) {
	w.t.Helper()
	for _, p := range slices.Backward(children) {
		if p.stop(); !p.mentioned("closed") || p.mentioned("error") {
			w.t.Fatalf("an app was told %q", p.said("error"))
		}
	}
	if total := w.mustAudit(); total != operations {
		w.t.Fatalf("there are %d operations; want %d", total, operations)
	}
}

// awaitDropped runs the receiver alone, until a sender's first operations have had their effects.
func (w *witness) awaitDropped(operations int) {
	w.t.Helper()
	var accepted uint64
	for n := 1; n <= operations; n++ {
		if !refused(n) {
			accepted++
		}
	}
	r, err := w.openReceiver(nil)
	testenv.Must(w.t, err)
	defer r.Close()
	go r.Serve(context.Background()) //nolint:errcheck // View fails too if the store does
	testenv.Eventually(w.t, "the dropped work is done", func() (done bool) {
		testenv.Must(w.t, r.View(context.Background(), func(tx *receiver.Tx) error {
			done = tx.Bucket("effects").Sequence() >= accepted
			return nil
		}))
		return done
	})
}

func (w *witness) dropFiles() int {
	files, err := filepath.Glob(filepath.Join(w.Root, "endpoints", rig.To, "drop", "*.ops"))
	testenv.Must(w.t, err)
	return len(files)
}

// together runs cases that mostly wait, all at once whatever -parallel says.
func together(t *testing.T, cases map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, run := range cases {
		running.Go(func() { t.Run(name, run) })
	}
	running.Wait()
}
