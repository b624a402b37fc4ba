package store

import "time"

// A shared transaction takes no more work once it has reached either limit.
const (
	maxTxBytes = 4 << 20
	maxTxTime  = 20 * time.Millisecond
)

// A Transaction is a write transaction, and the moment at which it began.
type Transaction[T Tx] struct {
	Tx       T
	Now      time.Time // by the app's clock
	Age      uint64    // by the store's own, in seconds
	Borrowed bool      // the app will end it; see [Store.Borrow]

	began time.Time
}

func (s *Store[T, B]) begin(tx T) *Transaction[T] {
	now := s.options.Now()
	age, jumped := s.clock.ageAt(now)
	if jumped {
		s.Tidy()
	}
	return &Transaction[T]{Tx: tx, Now: now, Age: age, began: time.Now()}
}

// Full reports whether the transaction should be committed before more is added.
func (t *Transaction[T]) Full() bool { return t.isFullAfter(time.Since(t.began)) }

func (t *Transaction[T]) isFullAfter(elapsed time.Duration) bool {
	return t.Tx.Usage().Bytes >= maxTxBytes || elapsed >= maxTxTime
}

func (t *Transaction[T]) transaction() *Transaction[T] { return t } //nolint:unused // it is called through Batch

// A Batch is what the jobs of one transaction share. The sender and the receiver
// each have a type for it, which embeds the *[Transaction]. Its life runs forwards:
//
//	BeginBatch → each job → Flush → commit and sync → Apply → each job's caller returns
type Batch[T Tx] interface {
	transaction() *Transaction[T]

	// Flush writes what the jobs have left in memory.
	Flush()
	// Apply brings memory up to date with the batch. It is called only if the
	// transaction has succeeded, and before the store's next one begins.
	Apply()

	// Prune is a job that does one step of a sweep. It looks at up to limit records or
	// entries from the cursor on, and removes those that are not needed and are older
	// than the age cutoff. It returns the cursor at which to go on, or nil at the end.
	Prune(cursor []byte, limit int, cutoff uint64) (next []byte, removed int)
}
