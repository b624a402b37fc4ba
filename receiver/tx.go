package receiver

import (
	"context"
	"errors"

	"github.com/localhandoff/handoff/internal/rules"
	"github.com/localhandoff/handoff/internal/store"
	"github.com/localhandoff/handoff/wire"
)

var (
	errTxEnded  = errors.New("receiver: a Tx was used after its function returned")
	errReadOnly = errors.New("a View cannot write")
)

// A Tx reads and writes the app's buckets for one handler, [Receiver.Update] or
// [Receiver.View]. It is valid only until that function returns, and only on its
// goroutine. It copies bytes in and out.
//
// If a method that returns no error fails, the function is taken to have
// returned that error.
type Tx struct {
	store       store.InboxTx // nil once the function has returned
	batch       *batch        // nil in a View
	ctx         context.Context
	scope       store.Scope
	call        Call
	err         error
	afterCommit []func()

	firstBucket Bucket // spares the usual handler an allocation
}

// begin returns a Tx for one function of the app's, whose writes can be undone.
func (b *batch) begin(ctx context.Context) *Tx {
	b.Tx.Savepoint()
	return &Tx{store: b.Tx, batch: b, ctx: ctx, scope: store.Scope{Path: b.inbox.store.Path()}}
}

// end follows the function that [batch.begin] was called for.
func (tx *Tx) end(keepWrites bool) {
	tx.invalidate()
	if !keepWrites {
		tx.batch.Tx.RollBack()
		return
	}
	tx.batch.Tx.ReleaseSavepoint()
	tx.batch.afterCommit = append(tx.batch.afterCommit, tx.afterCommit...)
}

func (tx *Tx) invalidate() {
	tx.store = nil
	tx.scope.End()
}

// errOr returns the failure of one of the Tx's methods, or else what its function returned.
func (tx *Tx) errOr(returned error) error {
	if tx.err != nil {
		return tx.err
	}
	return returned
}

func (tx *Tx) live() store.InboxTx {
	if tx.store == nil {
		panic(errTxEnded)
	}
	return tx.store
}

func (tx *Tx) writable() error {
	tx.live()
	if tx.batch == nil {
		return errReadOnly
	}
	return nil
}

func (tx *Tx) fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

// Call describes the operation. It is empty in Update and View.
func (tx *Tx) Call() Call { return tx.call }

// Context ends when the receiver shuts down, or with the context of Update or
// View. Until the function returns, a call of this library that would wait for a
// transaction returns [handoff.ErrNested] at once when given it.
func (tx *Tx) Context() context.Context { return tx.scope.Context(tx.ctx) }

// AfterCommit has fn called if and when the writes are committed. Such functions
// run in order, on a goroutine of their own, with no lock held. If the process
// dies first, fn is not called at all.
func (tx *Tx) AfterCommit(fn func()) {
	if err := tx.writable(); err != nil {
		tx.fail(err)
		return
	}
	tx.afterCommit = append(tx.afterCommit, fn)
}

// Version returns the version of a resource, which is 0 while it has none. An
// operation that names the resource bumps it after its handler has returned.
func (tx *Tx) Version(resource string) uint64 { return tx.live().Version(resource) }

// Bump gives a resource a version that it never had, and returns it. Call it
// when the app itself changes what the resource stands for, so that a sender's
// write against the old version is refused. An accepted operation that names a
// resource bumps it without this.
func (tx *Tx) Bump(resource string) uint64 {
	if err := errors.Join(tx.writable(), wire.CheckText("resource", resource)); err != nil {
		tx.fail(err)
		return 0
	}
	version := rules.NextVersion(tx.Version(resource), tx.batch.Now)
	tx.store.PutVersion(resource, version)
	return version
}
