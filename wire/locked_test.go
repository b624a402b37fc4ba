package wire_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/localhandoff/handoff/wire"
)

// A sharedTally is read only through its methods, since other goroutines change it.
type sharedTally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (s *sharedTally) add() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts["n"]++
}

func (s *sharedTally) MarshalText() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Append(nil, s.counts["n"]), nil
}

func (s *sharedTally) UnmarshalText(text []byte) error {
	var n int
	_, err := fmt.Sscan(string(text), &n)
	s.counts = map[string]int{"n": n}
	return err
}

// Under the race detector this also shows that nothing but its methods reads the map.
func TestAValueThatLocksItselfMayChangeWhileItIsSent(t *testing.T) {
	tally := &sharedTally{counts: map[string]int{}}
	var adder sync.WaitGroup
	done := make(chan struct{})
	adder.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				tally.add()
			}
		}
	})
	defer adder.Wait()
	defer close(done)
	for range 5000 {
		if _, err := wire.Marshal(tally, wire.MaxPayload); err != nil {
			t.Fatal(err)
		}
	}
}
