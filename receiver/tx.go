package receiver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"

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
	call        Call
	err         error
	undo        []undo
	afterCommit []func()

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

// run calls fn with tx in a store transaction, and undoes its writes if it fails.
func (r *Receiver) run(stx *store.Tx, tx *Tx, fn func(*Tx) error) error {
	tx.store = stx
	before := stx.Changes()
	err := store.Call(func() error { return fn(tx) })
	if tx.store = nil; tx.err != nil {
		err = tx.err
	}
	if err != nil {
		for _, u := range slices.Backward(tx.undo) {
			u.apply()
		}
		stx.Undone(before)
		return err
	}
	if len(tx.afterCommit) > 0 {
		stx.Finally(func(committed bool) {
			if committed {
				r.afterCommit.Post(tx.afterCommit...)
			}
		})
	}
	return nil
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
// View. A call of this library that would wait for a transaction returns
// [handoff.ErrNested] at once when given it.
func (tx *Tx) Context() context.Context { return tx.ctx }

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

// Update runs fn in a write transaction, and returns once its writes are synced.
// If fn returns an error or panics, its writes are undone and Update does the
// same. fn may run on another goroutine.
func (r *Receiver) Update(ctx context.Context, fn func(*Tx) error) error {
	if err := store.Usable(ctx); err != nil {
		return fmt.Errorf("updating the store: %w", err)
	}
	return rethrow(r.store.Do(ctx, func(stx *store.Tx) error {
		return r.run(stx, &Tx{ctx: store.Inside(ctx)}, fn)
	}))
}

// View runs fn on a snapshot of the store, without waiting for writers. fn
// should not wait for anything either. The snapshot can hold a commit whose sync
// is still under way. A handler must read through its own Tx.
func (r *Receiver) View(ctx context.Context, fn func(*Tx) error) error {
	if err := store.Usable(ctx); err != nil {
		return fmt.Errorf("viewing the store: %w", err)
	}
	return rethrow(r.store.View(func(stx *store.Tx) error {
		return r.run(stx, &Tx{ctx: store.Inside(ctx)}, fn)
	}))
}

// BumpBolt is [Tx.Bump] for code that has a real transaction on the receiver's database.
func (r *Receiver) BumpBolt(tx *bbolt.Tx, resource string) (version uint64, err error) {
	err = r.store.Borrow(tx, func(stx *store.Tx) error {
		return r.run(stx, new(Tx), func(tx *Tx) error {
			version = tx.Bump(resource)
			return nil
		})
	})
	return version, err
}

func rethrow(err error) error {
	if p, ok := errors.AsType[*store.PanicError](err); ok {
		panic(p.Error() + "\n\n" + p.Stack)
	}
	return err
}
