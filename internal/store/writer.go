package store

import (
	"context"
	"errors"
	"time"
)

// ErrWithdrawn means that a job was given up before its turn.
var ErrWithdrawn = errors.New("withdrawn before its turn")

// A Writer is one of many who compete for the write lock, such as a connection. After
// each of its jobs it lets the others have their share, so one that writes little goes
// ahead of those that write much. It submits one job at a time.
//
// Time here is the store's lock time, which is the sum of all jobs' turns.
type Writer[T Tx, B Batch[T]] struct {
	store   *Store[T, B]
	history history
}

// A history is what the queue knows of a writer. The queue's lock guards it.
type history struct {
	turns   [2]time.Duration // its last two
	nextDue time.Duration    // its next job comes after those that are due before then
}

// usualTurn looks at two, since a short job often prepares a long one.
func (h *history) usualTurn() time.Duration { return max(h.turns[0], h.turns[1]) }

// NewWriter returns a writer whose first job is due at once.
func (s *Store[T, B]) NewWriter() *Writer[T, B] {
	return &Writer[T, B]{store: s, history: history{turns: [2]time.Duration{maxTxTime}}}
}

// Write is [Store.Write], in the writer's turn. If withdraw is closed before fn has begun,
// fn never runs, and the error is [ErrWithdrawn]. Unlike ctx, it has no effect after that.
func (w *Writer[T, B]) Write(ctx context.Context, withdraw <-chan struct{}, fn func(B) error) error {
	return w.store.submit(ctx, &job[B]{fn: fn, history: &w.history, withdraw: withdraw})
}

// WriteAlone is to [Writer.Write] as [Store.WriteAlone] is to [Store.Write].
func (w *Writer[T, B]) WriteAlone(ctx context.Context, withdraw <-chan struct{}, fn func(B) error) error {
	return w.store.submit(ctx, &job[B]{fn: fn, history: &w.history, withdraw: withdraw, alone: true})
}

// chargeTurn follows a job, with the queue's lock held. A turn counts for at most a
// full transaction, so that slow handlers take turns as equals.
func (q *queue[B]) chargeTurn(j *job[B]) {
	turn := min(j.took, maxTxTime)
	q.lockTime += turn
	if j.history == nil {
		return
	}
	// In a round, each writer that waits has one turn. In a fair round, none is longer than this one.
	var round, fairRound time.Duration
	for _, other := range q.waiting {
		if other.history != nil {
			round += other.history.usualTurn()
			fairRound += min(other.history.usualTurn(), turn)
		}
	}
	// After a turn like the others', the delay is a round and a half. That is longer than any busy
	// writer really waits, so none is ever overdue, and a job that is due at once passes them all.
	// After a turn of a quarter of the others' or less, there is no delay.
	delay := 2*fairRound - round/2
	h := j.history
	h.nextDue = max(h.nextDue, q.lockTime+delay)
	h.turns = [2]time.Duration{turn, h.turns[0]}
}
