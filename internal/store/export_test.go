package store

import "time"

// The tests are in package store_test, since package bolt imports this one.
const (
	MaxTxBytes         = maxTxBytes
	MaxTxTime          = maxTxTime
	SlowBytesPerSecond = slowBytesPerSecond
)

// Waiting returns the number of jobs in the queue.
func (s *Store[T, B]) Waiting() int {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	return len(s.queue.waiting)
}

// SetUsualTurn comes before the contender's first job.
func (c *Contender[T, B]) SetUsualTurn(turn time.Duration) { c.history.add(turn) }
