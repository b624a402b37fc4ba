package store

import "context"

// A Database keeps an inbox or an outbox: T is [InboxTx] or [OutboxTx]. Package
// storetest states the whole contract, as tests that any implementation must pass.
//
// A method's error is the one that fn returned, or else the database's own. That is a
// *[Failure] if the database must not be used again, as after any panic or Goexit in fn.
// Neither is wrapped. Opening a database that is open gives handoff.ErrInUse.
type Database[T Tx] interface {
	// Path names the file, for messages.
	Path() string

	// Write runs fn in a write transaction, and commits unless fn returns an error.
	// When it returns nil, all that fn wrote is synced to the file at the path.
	// After an error that is no Failure, nothing is written. Two Writes never overlap,
	// but any other call may overlap one. fn may run on another goroutine.
	Write(fn func(T) error) error

	// Read runs fn on a snapshot, which may hold a commit that is not synced yet. It
	// does not wait for a Write's function, and any other wait ends with ctx.
	Read(ctx context.Context, fn func(T) error) error

	// Borrow runs fn in a write transaction that the app has begun and will end.
	// That is of the type that [Tx.Native] returns, and may be a running Write's.
	// Nothing is undone if fn fails, so it may do so only before it writes.
	Borrow(native any, fn func(T) error) error

	// Compact gives free space back to the system, if there is enough to be worth it.
	Compact() error

	// Verify looks for damage that opening was too short to find, and gives way to
	// writers. It returns when it has finished, or ctx has ended.
	Verify(ctx context.Context) error

	// ReleaseMemory gives back what it can of the memory that transactions have left in use.
	ReleaseMemory()

	// IsWanted reports whether an Open is waiting for this one to be closed.
	IsWanted() bool

	// Close lets others open the database. Later transactions fail.
	Close() error
}

// A Tx is what the transactions of inboxes and outboxes have in common.
//
// Methods have no error result: a transaction that cannot go on panics with [Aborted].
// What they return shares no memory with the database, unless they say so.
type Tx interface {
	Clock() Clock
	PutClock(Clock)

	// Usage returns what has been written so far.
	Usage() Usage

	// Native returns the transaction as the app's code takes it, such as a *bbolt.Tx.
	// What has been written so far can be seen through that, and the other way round.
	// It is for use only until the next call of this Tx, and ends earlier Buckets.
	Native() any

	// Verify aborts the transaction if the file is damaged.
	Verify()
}

// Usage is how much a transaction has written.
type Usage struct {
	Bytes int // roughly what it holds in memory until the commit
	Added int // records or entries with new keys
}

// Aborted is the value of the panic that ends a transaction which cannot go on, as
// on a damaged file. The [Database] recovers it, and returns a *[Failure].
type Aborted struct{ Err error }

// A Failure is an error after which a [Database] must not be used again.
type Failure struct {
	Err       error
	Uncertain bool // the transaction may be on the disk all the same
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }
