package receiver

import (
	"context"
	"errors"
	"slices"

	"github.com/localhandoff/handoff/internal/callback"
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
	store       *store.Tx // nil once the function has returned
	ctx         context.Context
	scope       store.Scope
	call        Call
	err         error
	undo        []undo
	afterCommit []func()

	changesBefore int // in the store's transaction, which others share

	firstBucket Bucket // spares the usual handler an allocation
}

// An undo reverses one write. bbolt has no savepoints, and a failed handler must
// not take the others in its transaction with it.
type undo struct {
	table    *store.Table
	key, old []byte // a nil key stands for the sequence, and a nil old for no value
	sequence uint64
	other    func()
}

func (u *undo) apply() {
	var err error
	switch {
	case u.other != nil:
		u.other()
	case u.key == nil:
		err = u.table.SetSequence(u.sequence)
	case u.old == nil:
		err = u.table.Delete(u.key)
	default:
		err = u.table.Put(u.key, u.old)
	}
	if err != nil {
		store.Damage("undoing a write: %v", err)
	}
}

func newTx(ctx context.Context, stx *store.Tx) *Tx {
	return &Tx{store: stx, ctx: ctx, changesBefore: stx.Changes()}
}

// end follows the function that tx was made for. It undoes the writes, or else has
// the commit post the functions that were given to AfterCommit.
func (tx *Tx) end(keepWrites bool, callbacks *callback.Queue) {
	stx := tx.store
	tx.store = nil
	tx.scope.End()
	if !keepWrites {
		for _, u := range slices.Backward(tx.undo) {
			u.apply()
		}
		stx.Undone(tx.changesBefore)
		return
	}
	if len(tx.afterCommit) > 0 {
		stx.Finally(func(committed bool) {
			if committed {
				callbacks.Post(tx.afterCommit...)
			}
		})
	}
}

// errOr returns the failure of one of the Tx's methods, or else what its function returned.
func (tx *Tx) errOr(returned error) error {
	if tx.err != nil {
		return tx.err
	}
	return returned
}

func (tx *Tx) live() *store.Tx {
	if tx.store == nil {
		panic(errTxEnded)
	}
	return tx.store
}

func (tx *Tx) writable() error {
	if !tx.live().Bolt.Writable() {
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
func (tx *Tx) Version(resource string) uint64 { return version(tx.live(), resource) }

// Bump gives a resource a version that it never had, and returns it. Call it
// when the app itself changes what the resource stands for, so that a sender's
// write against the old version is refused. An accepted operation that names a
// resource bumps it without this.
func (tx *Tx) Bump(resource string) uint64 {
	if err := errors.Join(tx.writable(), wire.CheckText("resource", resource)); err != nil {
		tx.fail(err)
		return 0
	}
	stx, old := tx.store, tx.Version(resource)
	tx.undo = append(tx.undo, undo{other: func() { setVersion(stx, resource, old) }})
	return bump(stx, resource)
}
