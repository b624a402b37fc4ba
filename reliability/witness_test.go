//go:build faults && linux

package reliability

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/localhandoff/handoff/internal/test/rig"
	"github.com/localhandoff/handoff/internal/test/testenv"
	"github.com/localhandoff/handoff/receiver"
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
		p.stop()
		if !p.mentioned("closed") || p.mentioned("error") {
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
